@echo off
setlocal
chcp 936 >nul 2>nul
title minewater 矿井水分析
if not exist "%~dp0python\python.exe" goto not_unpacked

echo 正在启动 minewater，请稍候。启动后会自动打开浏览器。
echo 如果浏览器没有打开，请把下面显示的整条网址复制到浏览器的地址栏。
echo.
rem As in minewater.cmd. Calling that would expand a percent sign in this folder's name.
set "NUMBA_CACHE_DIR=%LOCALAPPDATA%\minewater\cache"
"%~dp0python\python.exe" -I -c "from minewater.cli.main import run; run()" app --lang zh %*
set "status=%errorlevel%"
if "%status%"=="0" exit /b 0
rem Stopped with Ctrl+C.
if "%status%"=="130" exit /b 0
echo.
echo minewater 出错，已停止运行（代码 %status%）。请把本窗口拍照或截图，交给技术人员。
pause
exit /b %status%

:not_unpacked
echo 找不到程序文件。请右键单击压缩包，选择“全部解压缩”，再到解压出的文件夹中双击本文件。
echo 如果已经解压，请查看杀毒软件是否隔离了 python 文件夹中的文件。
pause
exit /b 1
