"""Released JSON keys and CSV columns must stay. The snapshot lists them for the simulated mine."""

import json

import pytest
from helpers import FIXTURES

SNAPSHOT = json.loads((FIXTURES / "output_keys.json").read_text(encoding="utf-8"))


def iter_key_paths(value, path=""):
    """Yield the path of each key in the JSON `value`, except the placeholders of notes, which depend on the data."""
    if isinstance(value, list):
        for item in value:
            yield from iter_key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith("[].values"):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from iter_key_paths(item, f"{path}.{key}")


@pytest.mark.parametrize("command", SNAPSHOT)
def test_output_keeps_its_json_keys_and_csv_columns(command, working_directory, run):
    expected = SNAPSHOT[command]
    if ".mine" in command:
        run("ledger", "import", "our.mine", "ledger.csv")
    if command.startswith("evaluate"):  # the keys of `suspects` appear only if a row is mislabelled
        ledger_path = working_directory / "ledger.csv"
        ledger_path.write_bytes(ledger_path.read_bytes().replace(b"Goaf water", b"Roof sandstone", 1))
    if "score.json" in command:
        run("score", "train", "quality.csv", "--inputs", "TDS,SO4,Cl,hardness,Fe", "-o", "score.json")
    key_paths = set(iter_key_paths(run(*command.split(), "--format", "json").json))
    assert set(expected["json"]) - key_paths == set()
    if "csv" in expected:
        assert run(*command.split(), "--format", "csv").out.splitlines()[0] == expected["csv"]
