import shlex
import tomllib

import pytest

import sdkverify
from sdkverify.cli.commands import cli as group
from sdkverify.cli.help import EXAMPLES
from tests.support.tree import ROOT, SDK

PRESETS = sorted(file.stem for file in (ROOT / "rules").glob("*.toml"))


@pytest.mark.parametrize("name", group.commands)
def test_help_shows_each_option_once(cli, name):
    shown = [line.split()[0] for line in cli(name, "--help")[1].splitlines() if line[:4] == "  --"]
    flags = [flag for each in group.commands[name].params for flag in each.opts if "--" in flag]
    assert sorted(shown) == sorted(flags)


@pytest.mark.parametrize("name", group.commands)
def test_help_ends_with_examples_that_parse(cli, name):
    examples = cli(name, "--help")[1].partition("\nExamples:\n")[2].splitlines()
    assert len(examples) in (1, 2)
    for example in examples:
        program, command, *arguments = shlex.split(example)
        assert (program, command) == ("sdkverify", name)
        group.commands[name].make_context(name, arguments)


def test_packs_options_are_grouped_by_job(cli):
    assert "Smaller GPU code:\n  --shrink" in cli("pack", "--help")[1]


@pytest.mark.parametrize("example", EXAMPLES["explain"])
def test_explains_examples_run(cli, example):
    assert cli(*example.split())[0] == 0


@pytest.mark.parametrize("name", PRESETS)
def test_explain_prints_a_preset_as_it_is(cli, name):
    assert cli("explain", name)[1] == (ROOT / f"rules/{name}.toml").read_text()


def test_a_saved_preset_works_as_the_preset_does(cli):
    cli("explain", "HIP-EP", "--output", "saved.toml")
    saved, preset = (sdkverify.trim(SDK, rules=rules) for rules in ("saved.toml", "hip-ep"))
    assert saved.dropped == preset.dropped


def test_the_api_returns_a_presets_text():
    assert "package" in tomllib.loads(sdkverify.explain("app").presets[0].rules)


@pytest.mark.parametrize("format", ["markdown", "html", "json"])
def test_a_preset_has_every_format(cli, format):
    assert "Only build leftovers" in cli("explain", "app", "--format", format)[1]


def test_explain_lists_the_presets(cli):
    listed = cli("explain")[1].partition("Presets")[2]
    assert "\napp: An application, as a folder, a zip or a wheel, in any layout.\n" in listed


def test_a_misspelt_preset_is_suggested(cli):
    assert "did you mean 'therock'" in cli("explain", "the-rock")[2]
