import hashlib
import json
import runpy
import shutil
import zipfile
from importlib.metadata import Distribution
from pathlib import Path

import pytest
from packaging.version import Version

from support import index, nvidia, packages
from support.packages import CODE_LABEL
from tf_blackwell import __version__
from tf_blackwell.host import resources
from tf_blackwell.host.pip import run_pip
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.compatibility import release_like
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.wheels import label, retarget
from tf_blackwell.wheels.archive import parse_name
from tf_blackwell.wheels.requirements import declared
from tf_blackwell.wheels.toolchain import CachedToolchain

SOUND_CUDNN = "!=9.10.*,!=9.11.*,!=9.12.*,!=9.13.*,!=9.14.*,!=9.8.*,!=9.9.*,<10,>=9.7"


@pytest.fixture
def wheel(tmp_path):
    content = packages.library([nvidia.generated()], [nvidia.compiled()])
    return packages.write_wheel(tmp_path, content + packages.flag_names())


def counts(result):
    report = json.loads(result.stdout)["capabilities"]["12.0"]
    return report["native"], report["jit"], report["unloadable"]


def test_audit_of_a_stock_wheel(cli, wheel):
    result = cli("audit", wheel, "--cc", "sm_120", "--json")
    assert (result.exit_code, counts(result)) == (1, (0, 1, 1))
    first = json.loads(result.stdout)["capabilities"]["12.0"]["containers"][0]
    assert (first["library"], first["family"]) == (packages.CC_LIBRARY, "generated")
    assert first["ops"] == ["Cast"]


def test_pip_installs_the_result_and_it_tells_the_truth(cli, wheel, tmp_path):
    original = wheel.read_bytes()
    result = cli("retarget", wheel, "--cc", "8.6,12.0", "-o", tmp_path / "out")
    output = Path(result.stdout.strip())
    assert list((tmp_path / "out").iterdir()) == [output]
    assert output.name == f"tensorflow-2.20.0+sm120.cu129{CODE_LABEL}-{packages.TAG}.whl"
    assert wheel.read_bytes() == original

    site = tmp_path / "site"
    run_pip("install", "--no-deps", "--no-index", "--target", site, output)
    for target in (output, site, site / "tensorflow"):
        audit = cli("audit", target, "--cc", "12.0", "--json")
        assert (audit.exit_code, counts(audit)) == (0, (2, 0, 0))

    (installed,) = Distribution.discover(path=[str(site)])
    assert installed.version == f"2.20.0+sm120.cu129{CODE_LABEL}"
    assert installed.requires == [
        "numpy<2.6",
        "numpy>=1.26.0",
        'nvidia-cuda-nvcc-cu12<13,>=12.9.41; extra == "and-cuda"',
        f'nvidia-cudnn-cu12{SOUND_CUDNN}; extra == "and-cuda"',
    ]
    assert "Version: in the description" in installed.read_text("METADATA")
    assert hashlib.sha256(original).hexdigest() in installed.read_text("RETARGETED.txt")
    info = runpy.run_path(site / "tensorflow/python/platform/build_info.py")["build_info"]
    assert info["cuda_compute_capabilities"] == ["sm_70", "sm_80", "sm_120", "compute_90"]
    assert (info["cuda_version"], info["retargeted_with_ptxas"]) == ("12.5.1", "12.9.86")


def test_the_result_is_repeatable_and_is_not_retargeted_twice(cli, wheel, tmp_path):
    first, second = (
        Path(cli("retarget", wheel, "--cc=120", "--cuda=12.8", "-o", tmp_path / n).stdout.strip())
        for n in "ab"
    )
    assert f"+sm120.cu128{CODE_LABEL}-" in first.name
    assert first.read_bytes() == second.read_bytes()
    expected = first.read_bytes()
    for folder in "ac":
        again = cli("retarget", first, "--cc=8.6,12.0", "--cuda=12.8", "-o", tmp_path / folder)
        assert Path(again.stdout.strip()).read_bytes() == expected
    other = cli("retarget", first, "--cc", "10.0", "-o", tmp_path / "d")
    assert other.exit_code == 2
    assert "already retargeted, and not for 10.0 or CUDA 12.9" in other.stderr
    assert not (tmp_path / "d").exists()
    for_volta = cli("retarget", first, "--cc=7.0,12.0", "--cuda=12.8", "-o", tmp_path / "d")
    assert "<9.11" in str(declared(Path(for_volta.stdout.strip()), "3.11", "and-cuda"))


def test_other_code_gives_another_version_and_an_older_wheel_is_updated(
    cli, wheel, tmp_path, monkeypatch
):
    def retargeted(source, folder):
        return Path(cli("retarget", source, "--cc=12.0", "-o", tmp_path / folder).stdout.strip())

    def install_older_code(original, package, settings):
        (package / "_tf_blackwell").mkdir()
        (package / "_tf_blackwell/desk.py").touch()
        original.write_text(f"_startup = None  # Added by tf-blackwell.\n{original.read_text()}")

    with monkeypatch.context() as patch:
        patch.setattr(label, "up_to_date", lambda version: version)
        patch.setattr(retarget.install, "install", install_older_code)
        older = retargeted(wheel, "older")
    updated, fresh = retargeted(older, "updated"), retargeted(wheel, "fresh")
    assert updated.name == fresh.name
    assert parse_name(updated)[1] > parse_name(older)[1] == Version("2.20.0+sm120.cu129")
    with zipfile.ZipFile(updated) as one, zipfile.ZipFile(fresh) as other:
        assert one.namelist() == other.namelist()
        differing = [Path(n).name for n in one.namelist() if one.read(n) != other.read(n)]
    assert differing == ["RETARGETED.txt", "RECORD"]
    assert cli("audit", updated, "--cc=12.0").exit_code == 0

    monkeypatch.setattr(label, "recipe_digest", lambda: "0123456789")
    assert f".tfb.{__version__}.h0123456-" in retargeted(fresh, "repaired").name


def test_no_wheel_is_made_if_a_hook_does_not_apply(cli, wheel, tmp_path, monkeypatch):
    monkeypatch.setitem(catalog().hooks, "list_devices", ["pywrap_tfe:Renamed"])
    result = cli("retarget", wheel, "--cc=12.0", "-o", tmp_path / "out")
    assert (result.exit_code, (tmp_path / "out").exists()) == (1, False)
    assert "lacks what the start-up code needs: pywrap_tfe:Renamed" in result.stderr


def test_a_wheel_for_volta_asks_for_a_cudnn_that_serves_it(cli, wheel, tmp_path):
    output = Path(cli("retarget", wheel, "--cc=7.0,12.0", "-o", tmp_path / "out").stdout.strip())
    assert "nvidia-cudnn-cu12!=9.8.*,!=9.9.*,<9.11,>=9.7" in str(
        declared(output, "3.11", "and-cuda")
    )


@pytest.mark.parametrize("platform", ["win_amd64", "manylinux_2_27_aarch64", "macosx_12_0_x86_64"])
def test_a_wheel_for_another_platform_is_refused(cli, wheel, platform):
    other = wheel.rename(wheel.with_name(f"tensorflow-2.20.0-cp311-cp311-{platform}.whl"))
    result = cli("retarget", other, "--cc", "12.0")
    assert result.exit_code == 2
    assert f"it is not for x86_64 Linux, but for {platform}" in result.stderr


@pytest.mark.parametrize("command", [["audit"], ["retarget", "-o", "out"]])
def test_a_truncated_wheel_gets_a_clear_error(cli, wheel, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    wheel.write_bytes(wheel.read_bytes()[:-200])
    result = cli(*command, wheel, "--cc", "12.0")
    assert result.exit_code == 2
    assert f"{wheel.name} is not a usable wheel: it is truncated or corrupt" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_wheel_with_no_kernels_fails(cli, tmp_path):
    wheel = packages.write_wheel(tmp_path, packages.library())
    for result in (
        cli("audit", wheel, "--cc", "12.0"),
        cli("audit", wheel, "--cc", "12.0", "--json"),
        cli("retarget", wheel, "--cc", "12.0", "-o", tmp_path / "out"),
    ):
        assert result.exit_code != 0
        assert "no GPU kernels were found" in result.output


def test_nothing_is_written_when_a_fatbin_neither_fits_nor_moves(cli, tmp_path):
    content = packages.library([nvidia.generated(compression="lz4")])
    wheel = packages.write_wheel(tmp_path, content + packages.flag_names())
    result = cli("retarget", wheel, "--cc", "9.0,10.0,12.0", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert "does not fit, and cannot move: 0 references" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("version", "options", "advice"),
    [
        ("2.22.0", ["--cc=10.0"], "Use TensorFlow 2.21.0"),
        ("2.17.1", ["--cc=12.0"], "Use TensorFlow 2.18.1"),
        ("2.21.0", ["--cc=8.6", "--cudnn=9.5"], "Conv2D"),
        ("2.21.0", ["--cc=12.0", "--cuda=12.5"], "Use CUDA 12.8.2"),
        ("2.21.0", ["--cc=6.1"], "Pascal"),
        ("2.21.0", ["--cc=12.1"], "only on aarch64"),
        ("2.21.0", ["--cc=10.3", "--cuda=12.8"], "needs CUDA 12.9"),
    ],
)
def test_what_cannot_work_is_refused(cli, tmp_path, version, options, advice):
    result = cli("retarget", packages.write_wheel(tmp_path, b"", version), *options)
    assert result.exit_code == 2
    assert advice in result.stderr


@pytest.mark.parametrize("project", ["torch-2.6.0", "jaxlib-0.6.2", "cupy_cuda12x-13.4.1"])
def test_another_projects_wheel_is_refused(cli, tmp_path, project):
    files = {"other/lib.so": packages.library([nvidia.generated()])}
    name, content = index.wheel(*project.split("-"), tag=packages.TAG, more=files)
    for file in (name, name.replace(project, "tensorflow-2.21.0")):
        (tmp_path / file).write_bytes(content)
        result = cli("retarget", tmp_path / file, "--cc=12.0", "-o", tmp_path / "out")
        assert (result.exit_code, "is not TensorFlow" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("added", [" (1)", "(2)", " - Copy", " (copy)", " (1) (1)"])
def test_a_browsers_second_copy_gives_the_same_wheel(cli, wheel, tmp_path, added):
    def retargeted(source, folder):
        path = Path(cli("retarget", source, "--cc=12.0", "-o", tmp_path / folder).stdout.strip())
        return path.name, path.read_bytes()

    assert retargeted(wheel, "a") == retargeted(
        wheel.rename(wheel.with_stem(wheel.stem + added)), "b"
    )


def test_audit_of_a_folder_of_wheels(cli, wheel, tmp_path):
    dist = tmp_path / "dist"
    cli("retarget", wheel, "--cc=12.0", "-o", dist)
    (dist / "tf_blackwell-1.0-py3-none-any.whl").touch()
    result = cli("audit", dist, "--cc=12.0", "--json")
    assert (result.exit_code, counts(result)) == (0, (2, 0, 0))
    wheel.rename(dist / wheel.name)
    result = cli("audit", dist, "--cc=12.0")
    assert (result.exit_code, result.stdout.count("Compute capability 12.0")) == (1, 2)


def test_the_parts_for_an_image_add_up_to_the_wheel(cli, wheel, tmp_path):
    def installed(wheel, site):
        run_pip("install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel)
        return site

    def files(site):
        kept = (
            p
            for p in site.rglob("*")
            if p.is_file() and p.name not in ("RECORD", "direct_url.json")
        )
        return {path.relative_to(site): path.read_bytes() for path in kept}

    whole = cli("retarget", wheel, "--cc=12.0", "-o", tmp_path / "whole").stdout.strip()
    cli("retarget", wheel, "--cc=12.0", "-o", tmp_path / "parts", "--in-parts")
    site = installed(*tmp_path.glob("parts/tensorflow/*.whl"), tmp_path / "a")
    assert not (site / packages.CC_LIBRARY).exists()
    shutil.copytree(tmp_path / "parts/libraries", site, dirs_exist_ok=True)
    assert files(site) == files(installed(whole, tmp_path / "b"))


def test_wheel_makes_one_for_each_python_and_an_index_that_audit_reads(cli, tmp_path, monkeypatch):
    content, pythons = packages.library([nvidia.generated()]), release_like("2.32.0").python
    # While there is an index to get the assembler from.
    (spec, *_) = specs = load_matrix(resources.MATRIX)
    CachedToolchain(spec.cuda_release, Locks(resources.MATRIX, specs).plan_of_wheel(spec).assembler)
    for tag in (f"cp{python.replace('.', '')}" for python in pythons):
        monkeypatch.setattr(packages, "TAG", f"{tag}-{tag}-manylinux_2_27_x86_64")
        packages.write_wheel(tmp_path, content, "2.32.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    made = cli("wheel", "--cc=12.0", "--tf=2.32.0", "--python=all", "-o", out := tmp_path / "out")
    assert len(made.stdout.split()) == len(pythons) > 3, made.stderr
    assert (out / "tensorflow/index.html").read_text().count("#sha256=") == len(pythons)
    assert f"--find-links {out}\ntensorflow[and-cuda]==2.32.0+sm120" in made.stderr
    audited = cli("audit", out, "--cc=12.0")
    assert (audited.exit_code, audited.stdout.count(".whl")) == (0, len(pythons))
