"""Flags, keywords, docstrings and the manual all follow the declarations."""

import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import jedi
import numpy as np
import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.commands import COMMANDS
from pope_spark.commands.build.options import BuildOptions
from tools.option_tables import options_of, updated
from tools.stub import STUB, stub

PAGES = sorted((Path(__file__).resolve().parents[2] / "docs").rglob("*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_tables_are_up_to_date(page):
    assert updated(page.read_text()) == page.read_text(), "run `make generate`"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_a_keyword_a_flag_and_a_row_of_the_manual(name, cli):
    function, shown = getattr(pope_spark, name), cli(name, "--help-all").out
    markers = re.findall("<!-- options: (.+) -->", "".join(page.read_text() for page in PAGES))
    documented = {option.name for marker in markers for option in options_of(marker)}
    declared = COMMANDS[name].options.declared()
    assert set(inspect.signature(function).parameters) == {option.name for option in declared}
    for option in declared:
        assert f"    {option.name}: " in function.__doc__
        if option.has_flag:
            assert option.name in documented
            assert f"--{option.key}" in shown or f"  {option.name.upper()}  " in shown


@pytest.mark.parametrize("name", COMMANDS)
def test_every_required_option_is_a_main_option(name):
    required = {option.name for option in COMMANDS[name].options.declared() if option.is_required}
    assert required <= set(COMMANDS[name].options.main_options)


def test_the_released_order_of_positional_arguments():
    positional = {}
    for name in COMMANDS:
        parameters = inspect.signature(getattr(pope_spark, name)).parameters.values()
        if names := [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]:
            positional[name] = names
    assert positional == {
        "build": ["input", "output"],
        "stats": ["input", "output"],
        "ingest": ["input", "output"],
        "export": ["tables", "to", "output"],
        "compare": ["base", "new"],
    }


def test_a_numpy_number_is_a_number():
    options = BuildOptions(output="out", num_images=np.int64(5), min_area=np.float32(0.1), append=np.True_)
    assert [(type(value), value) for value in (options.num_images, options.min_area, options.append)] == [
        (int, 5),
        (float, 0.1),
        (bool, True),
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"append": "false"}, "`append` must be true or false, not 'false'"),
        ({"keep_difficult": "no"}, "`keep_difficult` must be true or false"),
        ({"num_images": 2.5}, "`num_images` must be a whole number"),
        ({"seed": True}, "`seed` must be a whole number"),
        ({"min_area": float("nan")}, "`min_area` must be a fraction"),
        ({"synonyms": 7}, "`synonyms` must be a path, a frame, a dict or a list"),
        ({"spark": "local"}, "`spark` must be a SparkSession"),
    ],
)
def test_an_error_in_python_names_the_keyword(tmp_path, keywords, message):
    with pytest.raises(InputError, match=message) as refusal:
        pope_spark.build("in.jsonl", tmp_path / "out", **keywords)
    assert "--" not in str(refusal.value)


def test_an_error_on_the_command_line_names_the_flag(cli):
    assert "--num-images must be" in cli("build", "--input", "a", "--output", "b", "--num-images", "0").err


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"build\(\) got an unexpected keyword argument 'sed'"):
        pope_spark.build("a", "b", sed=1)


def test_an_editor_completes_the_keywords():
    assert STUB.read_text() == stub(), "run `make generate`"
    script = jedi.Script("import pope_spark\npope_spark.build(num_", project=jedi.Project(STUB.parent.parent))
    assert [completion.name for completion in script.complete()] == ["num_images="]


def test_the_public_modules_need_no_import_of_their_own():
    program = (
        "import pope_spark;"
        "print(pope_spark.results.BuildResult.__name__);"
        "print(pope_spark.sampling.object_frequencies([{'image': 'a', 'objects': ['dog']}]))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "BuildResult\n{'dog': 1}\n", done.stderr


def test_no_subpackage_hides_a_public_function():
    for module in pkgutil.iter_modules(pope_spark.__path__):
        if module.ispkg:
            importlib.import_module(f"pope_spark.{module.name}")
    assert [name for name in COMMANDS if not callable(getattr(pope_spark, name))] == []
