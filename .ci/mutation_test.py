"""Mutation testing of the decision logic: apply one small change at a time, and count the mutants that the tests kill.

No file is modified. A first pass records the lines that each test executes. Each mutant then runs in a forked process,
against only the tests that execute its line, until one fails. Quick tests, and those that have already
killed mutants of the module, run first.
"""

import argparse
import ast
import functools
import gc
import hashlib
import importlib.machinery
import json
import os
import pickle
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src" / "minewater"
CACHE_DIRECTORY = ROOT / "build" / "mutation"
MIN_MUTATION_SCORE = 0.9
DEFAULT_TIME_LIMIT_SECONDS = 3.0
TIMEOUT_MARGIN_SECONDS = 20
PYTEST_OPTIONS = ["--assert=plain", "--tb=line", "--capture=no", "-qq", "--disable-warnings", "-p", "no:cacheprovider"]
MODULES_BY_AREA = {
    "alarms": {
        "monitoring": "alarms analyte_changes baseline_windows drawdown flow_links ion_changes site_evidence",
    },
    "hazard levels": {
        "identification": "classification labels mixing_fractions",
        "identification/uncertainty": "abstention calibration hazard_assessment hazard_evidence hazard_indicators "
        "hazard_levels imputation novelty sample_warnings transcription_errors",
    },
    "classes": {
        "jobs": "grading_notes",
        "quality": "amounts categories grading intervals",
        "reuse": "compliance conditions monthly_means screening",
    },
    "plans": {
        "reuse": "allocation blend_chemistry blends constraints design_water linear_program planning ratios "
        "requirements routes treatment_steps",
    },
}
AREA_BY_MODULE = {
    f"{package}/{name}.py": area
    for area, packages in MODULES_BY_AREA.items()
    for package, names in packages.items()
    for name in names.split()
}
TEST_PATHS_BY_AREA = {
    "alarms": ["monitoring"],
    "hazard levels": [
        "identification/uncertainty",
        *(f"identification/test_{name}.py" for name in ("classification", "knowledge", "labels", "ledger")),
        *(f"identification/test_{name}.py" for name in ("location_notes", "mixing_fractions", "unclassified")),
        *(f"mixing/test_{name}.py" for name in ("fractions", "site_inflows", "tracers")),
    ],
    "classes": ["quality", "reuse"],
    "plans": ["reuse"],
}

OPERATOR_MUTATIONS = {
    ast.Add: [ast.Sub], ast.Sub: [ast.Add], ast.Mult: [ast.Div], ast.Div: [ast.Mult], ast.Pow: [ast.Mult],
    ast.BitAnd: [ast.BitOr], ast.BitOr: [ast.BitAnd], ast.And: [ast.Or], ast.Or: [ast.And],
    ast.Lt: [ast.GtE], ast.LtE: [ast.Gt], ast.Gt: [ast.LtE], ast.GtE: [ast.Lt], ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq], ast.In: [ast.NotIn], ast.NotIn: [ast.In], ast.Is: [ast.IsNot], ast.IsNot: [ast.Is],
}  # fmt: skip
FUNCTION_MUTATIONS = {
    "min": "max",
    "minimum": "maximum",
    "fmin": "fmax",
    "argmin": "argmax",
    "any": "all",
    "floor": "ceil",
}
FUNCTION_MUTATIONS |= {second: first for first, second in FUNCTION_MUTATIONS.items()}


def generate_replacements(node):
    """Yield each mutated replacement for the AST `node`."""

    def copy_node(**fields):
        return type(node)(**(dict(ast.iter_fields(node)) | fields))

    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (copy_node(op=operator()) for operator in OPERATOR_MUTATIONS.get(type(node.op), ()))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        yield from (node.left, node.right)
    if isinstance(node, ast.Compare):
        yield from (copy_node(ops=[operator(), *node.ops[1:]]) for operator in OPERATOR_MUTATIONS[type(node.ops[0])])
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        yield ast.Constant(not node.value)
    elif isinstance(node, ast.Constant) and isinstance(node.value, int):
        yield ast.Constant(node.value + 1)
    elif isinstance(node, ast.Constant) and isinstance(node.value, float):
        yield ast.Constant(2 * node.value or 1.0)
    if isinstance(node, ast.Attribute) and node.attr in FUNCTION_MUTATIONS:
        yield copy_node(attr=FUNCTION_MUTATIONS[node.attr])
    if isinstance(node, ast.Name) and node.id in FUNCTION_MUTATIONS:
        yield copy_node(id=FUNCTION_MUTATIONS[node.id])
    if isinstance(node, ast.If):
        yield copy_node(test=ast.Constant(False))
    if isinstance(node, ast.AugAssign):
        yield ast.Pass()


def walk_mutation_sites(node, statement=None):
    """Yield (parent, field, index, child, enclosing statement) for each descendant of `node`, except annotations,
    decorators and `strict=`.
    """
    if isinstance(node, ast.keyword) and node.arg == "strict":
        return
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list"):
            continue
        for index, child in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(child, ast.AST):
                enclosing_statement = child if isinstance(child, ast.stmt) else statement
                yield node, field, index, child, enclosing_statement
                yield from walk_mutation_sites(child, enclosing_statement)


@dataclass
class Mutant:
    module: str
    tree: ast.Module
    parent: ast.AST
    field: str
    index: int | None
    original: ast.AST
    statement: ast.stmt
    replacement: ast.AST

    def __str__(self):
        before, after = (ast.unparse(node).splitlines()[0] for node in (self.original, self.replacement))
        return f"{self.module}:{self.original.lineno}:{self.original.col_offset}: {before}  ->  {after}"

    def compile_module(self):
        """Return the code of the mutated module. This modifies `tree`, so call it only in a forked process."""
        replacement = ast.copy_location(self.replacement, self.original)
        if self.index is None:
            setattr(self.parent, self.field, replacement)
        else:
            getattr(self.parent, self.field)[self.index] = replacement
        return compile(ast.fix_missing_locations(self.tree), str(PACKAGE / self.module), "exec")

    def get_lines(self, *nodes):
        return {(self.module, line) for node in nodes for line in range(node.lineno, node.end_lineno + 1)}

    def is_in_function(self):
        functions = (node for node in ast.walk(self.tree) if isinstance(node, ast.FunctionDef))
        return any(node.body[0].lineno <= self.original.lineno <= node.end_lineno for node in functions)


def generate_mutants(module):
    tree = ast.parse((PACKAGE / module).read_text(encoding="utf-8"))
    for parent, field, index, original, statement in walk_mutation_sites(tree):
        for replacement in generate_replacements(original):
            yield Mutant(module, tree, parent, field, index, original, statement, replacement)


def call_in_subprocess(function, *arguments):
    """Return `function(*arguments)` from a forked process, or None if a signal terminates that process."""
    read_descriptor, write_descriptor = os.pipe()
    sys.stdout.flush()
    if child_pid := os.fork():
        os.close(write_descriptor)
        with os.fdopen(read_descriptor, "rb") as pipe:
            content = pipe.read()
        if os.WIFSIGNALED(os.waitpid(child_pid, 0)[1]):
            return None
        if isinstance(result := pickle.loads(content), BaseException):
            raise result
        return result
    try:
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        with os.fdopen(write_descriptor, "wb") as pipe:
            pickle.dump(result, pipe)
    finally:
        os._exit(0)


def run_test(item):
    """Return whether the test `item` passes. Its module's fixtures stay set up until a test of another module runs."""
    item.session._setupstate.teardown_exact(item)
    return not any(report.failed for report in runtestprotocol(item, log=False, nextitem=item.parent))


def find_failure(items, tests):
    """Return the id of the first of `tests` that fails, or "" if none does."""
    for test in tests:
        signal.setitimer(signal.ITIMER_PROF, 5 * test.duration + TIMEOUT_MARGIN_SECONDS)
        if test.id not in items or not run_test(items[test.id]):  # absent if its module failed to import
            return test.id
    return ""


@dataclass(eq=False)
class RecordedTest:
    id: str
    duration: float
    lines: set[tuple[str, int]]

    @property
    def path(self):
        return self.id.split("::")[0]


class LineRecorder:
    """A pytest plugin that records the executed lines of the decision modules, and those of each shared fixture."""

    def __init__(self):
        self.lines = set()
        self.fixtures = {}
        self.module_by_path = {str(PACKAGE / module): module for module in AREA_BY_MODULE}
        sys.monitoring.use_tool_id(sys.monitoring.COVERAGE_ID, "mutation_test")
        sys.monitoring.register_callback(sys.monitoring.COVERAGE_ID, sys.monitoring.events.PY_START, self.watch_code)
        sys.monitoring.register_callback(sys.monitoring.COVERAGE_ID, sys.monitoring.events.LINE, self.record_line)
        sys.monitoring.set_events(sys.monitoring.COVERAGE_ID, sys.monitoring.events.PY_START)

    def watch_code(self, code, _offset):
        if code.co_filename in self.module_by_path:
            sys.monitoring.set_local_events(sys.monitoring.COVERAGE_ID, code, sys.monitoring.events.LINE)
        return sys.monitoring.DISABLE

    def record_line(self, code, line):
        self.lines.add((self.module_by_path[code.co_filename], line))
        return sys.monitoring.DISABLE

    def reset_lines(self):
        """Return the lines executed since the previous call."""
        lines, self.lines = self.lines, set()
        sys.monitoring.restart_events()
        return lines

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        if fixturedef.scope == "function" or fixturedef.func.__module__.startswith("_pytest"):
            return (yield)
        earlier_lines = self.reset_lines()
        try:
            return (yield)
        finally:
            self.fixtures[fixturedef.argname] = set(self.lines)
            self.lines |= earlier_lines

    def record_tests(self, items):
        """Run `items`, and return a `RecordedTest` for each."""
        tests = []
        for item in items:
            self.reset_lines()
            start_time = time.process_time()
            if not run_test(item):
                raise RuntimeError(f"{item.nodeid} fails without any mutation")
            lines = self.lines.union(*(self.fixtures.get(name, ()) for name in item.fixturenames))
            tests.append(RecordedTest(item.nodeid, time.process_time() - start_time, lines))
        return tests


class FreshImportRun:
    """A pytest plugin that runs `tests` in a nested session, and stores the result of `find_failure`."""

    def __init__(self, tests):
        self.tests = tests
        self.failure = "import"

    def pytest_runtestloop(self, session):
        self.failure = find_failure({item.nodeid: item for item in session.items}, self.tests)
        return True


class MutationRun:
    """A pytest plugin that replaces the test loop: it records the tests' lines, then evaluates each mutant."""

    def __init__(self, mutants, recorder, time_limit, is_verbose):
        self.mutants, self.recorder, self.time_limit, self.is_verbose = mutants, recorder, time_limit, is_verbose
        self.killed = Counter()
        self.kill_counts = defaultdict(Counter)  # by module and test id

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            raise session.Interrupted("the tests cannot be collected")
        self.items = {item.nodeid: item for item in session.items}
        self.imported_lines = self.recorder.reset_lines()
        # The trained model is set up once, and every forked process inherits it.
        trained_items = [item for item in session.items if "training" in item.fixturenames]
        self.trained_test_ids = {item.nodeid for item in trained_items}
        if trained_items:
            session._setupstate.setup(min(trained_items, key=lambda item: len(item.fixturenames)))
            session._setupstate.teardown_exact(session)
        self.trained_lines = self.recorder.reset_lines()
        self.functions = [value for value in gc.get_objects() if type(value) is FunctionType]
        self.functions = [value for value in self.functions if value.__code__.co_filename.startswith(str(PACKAGE))]
        gc.freeze()
        paths = dict.fromkeys(item.path for item in session.items)
        self.tests = [test for path in paths for test in self.load_tests(path)]
        sys.monitoring.set_events(sys.monitoring.COVERAGE_ID, 0)
        for mutant in self.mutants:
            failure = self.run_mutant(mutant)
            if failure == "":
                print(f"survived  {mutant}", flush=True)
            else:
                self.killed[AREA_BY_MODULE[mutant.module]] += 1
                self.kill_counts[mutant.module][failure] += 1
                if self.is_verbose:
                    print(f"killed    {mutant}  by {failure or 'timeout'}", flush=True)
        return True

    def load_tests(self, path):
        """Return the `RecordedTest`s of the test file `path`, cached until it, the package or a test helper changes."""
        cache_path = CACHE_DIRECTORY / f"{hashlib.sha256(hash_sources() + path.read_bytes()).hexdigest()}.json"
        if not cache_path.exists():
            items = [item for item in self.items.values() if item.path == path]
            tests = call_in_subprocess(self.recorder.record_tests, items)
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            cache_path.write_text(json.dumps([(test.id, test.duration, list(test.lines)) for test in tests]))
        records = json.loads(cache_path.read_text())
        return [RecordedTest(test_id, duration, set(map(tuple, lines))) for test_id, duration, lines in records]

    def select_tests(self, mutant):
        """Return the tests that can detect `mutant` and fit in the time limit, in the order in which to run them."""
        if mutant.is_in_function():
            # The compiler emits no line event for some operands, such as those of a folded constant.
            groups = [mutant.get_lines(mutant.original), mutant.get_lines(mutant.statement)]
        else:
            names = [node for node in ast.walk(mutant.tree) if isinstance(node, ast.Name)]
            assigned = {node.id for node in ast.walk(mutant.statement) if is_assigned_name(node)}
            references = [node for node in names if node.id in assigned]
            groups = [mutant.get_lines(mutant.statement, *references), mutant.get_lines(*mutant.tree.body)]
        kill_counts = self.kill_counts[mutant.module]
        ranked_tests = sorted(self.tests, key=lambda test: test.duration / (1 + kill_counts[test.id]) ** 2)
        tests = {test.id: test for lines in groups for test in ranked_tests if not lines.isdisjoint(test.lines)}
        selected_tests, total_duration = [], 0.0
        for test in tests.values():
            if total_duration + test.duration <= self.time_limit:
                selected_tests.append(test)
                total_duration += test.duration
        return selected_tests

    def run_mutant(self, mutant):
        """Return the id of the test that kills `mutant`, None if a test times out, or "" if it survives."""
        tests = self.select_tests(mutant)
        # A line that has already run, at import or in the trained model's fixture, needs a fresh import.
        if not mutant.is_in_function() or mutant.get_lines(mutant.original) & self.imported_lines:
            import_tests = tests
        elif mutant.get_lines(mutant.original) & self.trained_lines:
            import_tests = [test for test in tests if test.id in self.trained_test_ids]
        else:
            import_tests = []
        patched_tests = [test for test in tests if test not in import_tests]
        failure = call_in_subprocess(self.run_patched_tests, mutant, patched_tests) if patched_tests else ""
        if failure == "" and import_tests:
            return call_in_subprocess(run_reimported_tests, mutant, import_tests)
        return failure

    def run_patched_tests(self, mutant, tests):
        replace_function_code(self.functions, mutant.compile_module())
        return find_failure(self.items, tests)


def is_assigned_name(node):
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def run_reimported_tests(mutant, tests):
    """Import the package with `mutant`, then collect and run `tests` one file at a time, until one fails."""
    replace_module_code(mutant.compile_module())
    for path in dict.fromkeys(test.path for test in tests):
        signal.setitimer(signal.ITIMER_PROF, TIMEOUT_MARGIN_SECONDS)
        plugin = FreshImportRun([test for test in tests if test.path == path])
        pytest.main([*PYTEST_OPTIONS, str(ROOT / path)], [plugin])
        if plugin.failure:
            return plugin.failure
    return ""


def replace_function_code(functions, code):
    """Give each of `functions` that is defined by the module or class `code` its counterpart in `code`."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and "<" not in constant.co_qualname:
            replace_function_code(functions, constant)
            for function in functions:
                current = function.__code__
                if (current.co_filename, current.co_qualname) == (constant.co_filename, constant.co_qualname):
                    function.__code__ = constant


def replace_module_code(code):
    """Unload the package and the tests, and make the next import of the module `code.co_filename` execute `code`."""
    loader = importlib.machinery.SourceFileLoader
    get_code = loader.get_code
    loader.get_code = lambda self, name: code if self.path == code.co_filename else get_code(self, name)
    for name, module in list(sys.modules.items()):
        path = str(vars(module).get("__file__"))
        is_kernel = name in ("minewater.brb.kernel", "minewater.brb.compiler")  # kept, as Numba is slow to load them
        if name.startswith("tests") or (path.startswith((str(PACKAGE), str(ROOT / "tests"))) and not is_kernel):
            del sys.modules[name]


@functools.cache
def hash_sources():
    paths = [path for path in PACKAGE.rglob("*.*") if path.suffix in (".py", ".toml", ".csv")]
    paths += (ROOT / "tests").glob("*.py")
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).digest()


def load_dependencies():
    """Load the libraries, patterns and standards that the package loads lazily, once, before forking."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    for name in (
        "pandas",
        "scipy.optimize",
        "scipy.stats",
        "phreeqc",
        "sklearn.kernel_approximation",
        "sklearn.linear_model",
    ):
        importlib.import_module(name)
    from minewater import read_samples
    from minewater.brb.compiler import require_compilation
    from minewater.core.storage import Upload
    from minewater.quality.standard import load_use_choices

    require_compilation()
    read_samples(Upload("samples.csv", b"site,date,Cl,Fe\nA,2024-01-01,<1,ND"))
    load_use_choices()


def format_score(killed_count, mutant_count, is_sample):
    """Return the score as text, with Wilson's 95% interval if `is_sample`."""
    from scipy.stats import binomtest

    text = f"{killed_count} of {mutant_count} killed, {killed_count / mutant_count:.1%}"
    low, high = binomtest(killed_count, mutant_count).proportion_ci(method="wilson")
    return f"{text} (95% interval {low:.1%} to {high:.1%})" if is_sample else text


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="mutate only the modules with one of these in their path or area")
    parser.add_argument("--sample", type=int, help="evaluate a simple random sample of this many mutants")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the sample")
    parser.add_argument(
        "--time-limit",
        type=float,
        default=DEFAULT_TIME_LIMIT_SECONDS,
        help="CPU seconds of tests for each mutant, after which it counts as a survivor; the score is a lower bound",
    )
    parser.add_argument("--survivors", type=Path, help="evaluate only the survivors in this saved output of a run")
    parser.add_argument("--verbose", action="store_true", help="also list each killed mutant, with the failing test")
    return parser.parse_args()


def main(arguments):
    modules = [
        module
        for module, area in AREA_BY_MODULE.items()
        if any(text in module or text == area for text in arguments.filters or [""])
    ]
    mutants = [mutant for module in modules for mutant in generate_mutants(module)]
    if arguments.survivors:
        lines = set(arguments.survivors.read_text(encoding="utf-8").splitlines())
        mutants = [mutant for mutant in mutants if f"survived  {mutant}" in lines]
    if not mutants:
        sys.exit(f"No mutant matches the filters {arguments.filters} and the survivors {arguments.survivors}.")
    population_size = len(mutants)
    random.Random(arguments.seed).shuffle(mutants)
    mutants = mutants[: arguments.sample]
    print(f"Evaluating {len(mutants)} of {population_size} mutants.")
    load_dependencies()
    recorder = LineRecorder()
    for module in AREA_BY_MODULE:
        importlib.import_module("minewater." + module.removesuffix(".py").replace("/", "."))
    run = MutationRun(mutants, recorder, arguments.time_limit, arguments.verbose)
    totals = Counter(AREA_BY_MODULE[mutant.module] for mutant in mutants)
    test_paths = {str(ROOT / "tests" / path) for area in totals for path in TEST_PATHS_BY_AREA[area]}
    if pytest.main([*PYTEST_OPTIONS, *sorted(test_paths)], [recorder, run]):
        return False
    is_sample = len(mutants) < population_size
    for area, total in sorted(totals.items()):
        print(f"{area}: {format_score(run.killed[area], total, is_sample)}")
    print(f"total: {format_score(run.killed.total(), len(mutants), is_sample)}")
    return run.killed.total() / len(mutants) >= MIN_MUTATION_SCORE


if __name__ == "__main__":
    sys.exit(not main(parse_arguments()))
