import re
from pathlib import Path

import pytest
from cli_helpers import run_cli

from napari_cogan.cli.entry_point import COMMANDS, DEFAULT_COMMAND

DOCUMENTATION_PATH = Path(__file__).parents[2] / "docs" / "command-line.md"


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("train nowhere -o {tmp}/m", "does not exist"),
        ("train {data}/imagesTr -o {tmp}/m", "no masks"),
        ("train {data} -o {tmp}/m --device tpu9", "device"),
        ("train {data} -o {tmp}/m --weights nowhere", "not ResNet18"),
        ("predict {data} {data} -o {tmp}/m", "not a model"),
        ("evaluate {tmp} {data}", "No mask in"),
        ("trian", "neither a command nor a path"),
    ],
)
def test_main_reports_failure_with_status_1(phantoms, tmp_path, capsys, command, expected_message):
    assert run_cli(*(part.format(data=phantoms, tmp=tmp_path) for part in command.split())) == 1
    stderr = capsys.readouterr().err
    assert expected_message in stderr
    assert "Traceback" not in stderr
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    "command",
    [
        "train data -o m --minutes 0",
        "train data -o m --minutes nan",
        "train data -o m --minutes 1 --steps 2",
        "new data -o s --slices 0",
        "benchmark data --methods none",
    ],
)
def test_main_rejects_invalid_option_with_status_2(command):
    with pytest.raises(SystemExit, match=r"^2$"):
        run_cli(*command.split())


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {DEFAULT_COMMAND}))
def test_build_parser_has_exactly_the_documented_flags(name, capsys, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    with pytest.raises(SystemExit, match=r"^0$"):
        run_cli(name, "--help")
    usage = capsys.readouterr().out.split("\n\n")[0]
    documentation = DOCUMENTATION_PATH.read_text("utf-8")
    synopsis = re.search(rf"^    napari-cogan {name} .*(\n {{8}}.*)*", documentation, re.M)[0]
    flag_pattern = r"(?<![\w-])--?[a-z][\w-]*"
    expected_flags = {"-h", *re.findall(flag_pattern, synopsis)}
    assert set(re.findall(flag_pattern, usage)) == expected_flags
