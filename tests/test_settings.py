import tomllib
from pathlib import Path

import pytest

from llc_dask.commands.compare import varied_values
from llc_dask.errors import UserError
from llc_dask.job import Job, merge_options
from llc_dask.method.settings import Channel, Settings
from llc_dask.options import flatten
from llc_dask.overrides import PRESETS, keys_of, resolve

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("key", "value", "told"),
    [
        ("codebook.wrods", "8", "no setting codebook.wrods. Did you mean codebook.words"),
        ("codebook", "8", "no setting codebook"),
        ("codebook.words", "0", "codebook.words cannot be '0'"),
        ("codebook.words", "many", "codebook.words cannot be 'many'"),
        ("coding.neighbours", "2000", "coding.neighbours"),
        ("codebook.words", "3", "coding.neighbours cannot exceed codebook.words"),
        ("coding.method", "fisher", "coding.method"),
        ("pooling.levels", "1,0", "pooling.levels"),
        ("pooling.levels", "[]", "pooling.levels"),
        ("pooling.levels", "2x2x2", "pooling.levels"),
        ("svm.c", "-1", "svm.c"),
        ("svm.c", "nan", "svm.c"),
        ("whitening.components", "64", "needs whitening.enabled"),
        ("moments.neighbours", "all", "moments.neighbours cannot be 'all'"),
        ("descriptor.network", "a.onnx", "descriptor.network needs descriptor.kind=network"),
        ("channels.colur.weight", "2", "no channel colur"),
    ],
)
def test_a_mistake_names_its_key(key, value, told):
    with pytest.raises(UserError, match=told):
        resolve("llc", {key: value})


@pytest.mark.parametrize(
    "typed",
    [
        "1,2,3x1",
        "[1, 2, 3x1]",
        '[1,2,"3x1"]',
        "1+2+3×1",
        [1, 2, "3x1"],
        [1, 2, [3, 1]],
        "[1,2,[3,1]]",
    ],
)
def test_levels_are_read_as_people_type_them(typed):
    levels = resolve("llc", {"pooling.levels": typed}).channels["sift"].pooling.levels
    assert levels == ((1, 1), (2, 2), (3, 1))


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"resnet", "dino"}))  # those download
def test_settings_survive_json(preset):
    settings = resolve(preset)
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


def test_a_key_changes_every_channel_unless_one_is_named():
    changes = {"channels.colour.codebook.words": 20, "codebook.words": 10}
    channels = resolve("accurate", changes).channels
    assert channels["colour"].codebook.words == 20
    assert {one.codebook.words for name, one in channels.items() if name != "colour"} == {10}


def test_flags_win_over_a_job_file_saved_on_windows(tmp_path):
    text = 'images = "a"\nout = "b"\ntrain-per-class = 9\n[svm]\nc = 2\n[codebook]\nwords = 7\n'
    (tmp_path / "job.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    flags = {"test_fraction": 0.5, "out": None, "set": {"svm.c": "3"}}
    job = Job.of(merge_options(str(tmp_path / "job.toml"), flags))
    assert (job.out, job.train_per_class, job.test_fraction) == ("b", None, 0.5)
    assert (job.settings.svm.c, job.settings.channels["sift"].codebook.words) == (3, 7)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('test = "C:\\Users\\me"', "single ones"),
        ('test = "C:\\new\\test"', "single quotes"),
        ("split = 3", "Did you mean splits"),
        ("splits = 0", "--splits cannot be 0"),
        ("workers = 1\nscheduler = 'x:1'", "cannot be combined"),
        ("set = 3", "set"),
    ],
)
def test_a_mistake_in_a_job_file_is_explained(tmp_path, line, told):
    (tmp_path / "job.toml").write_text(f'images = "a"\nout = "b"\n{line}\n')
    with pytest.raises(UserError, match=told):
        Job.of(merge_options(str(tmp_path / "job.toml"), {}))


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/**/*.toml")), ids=lambda path: path.stem)
def test_the_job_files_are_valid(path):
    options = merge_options(str(path), {})
    vary = options.pop("vary", None)
    job = Job.of(options)
    for key, values in varied_values(vary).items() if vary else ():
        variants = [job.changed({key: value}) for value in values]
        assert len({repr((one.settings, one.protocol)) for one in variants}) == len(values) > 1
    written = tomllib.loads(path.read_text())
    changes = flatten({k: v for k, v in written.items() if isinstance(v, dict) and k != "vary"})
    expected = {key.removeprefix("set."): value for key, value in changes.items()}
    assert job.settings == resolve(written.get("preset", "default"), expected)
    assert (job.images, job.out) == (written["images"], written["out"])


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text() + (ROOT / "docs/networks.md").read_text()
    assert [key for key in [*keys_of(Channel), *keys_of(Settings)] if f"`{key}`" not in page] == []


@pytest.mark.parametrize("off", [False, "false", "0", "no", "Off"])
def test_a_presets_components_go_with_its_whitening(off):
    whitening = resolve("default", {"whitening.enabled": off}).channels["sift"].whitening
    assert (whitening.enabled, whitening.components) == (False, None)
