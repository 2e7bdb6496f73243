@echo off
setlocal
rem Numba would keep its machine code beside the program, which may be read-only.
set "NUMBA_CACHE_DIR=%LOCALAPPDATA%\minewater\cache"
"%~dp0python\python.exe" -I -c "from minewater.cli.main import run; run()" %*
exit /b %errorlevel%
