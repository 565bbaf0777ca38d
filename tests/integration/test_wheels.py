"""The official wheels, and the retargeted default one, with cuobjdump as the second opinion."""

import filecmp
import re
import zipfile
from collections import Counter
from itertools import groupby

import pytest

from support import nvidia
from tf_blackwell.core.capability import Capability
from tf_blackwell.host import resources
from tf_blackwell.host.pip import download_wheel
from tf_blackwell.host.storage import scratch_dir
from tf_blackwell.kernels import cubin
from tf_blackwell.kernels.audit import Status, audit_folder
from tf_blackwell.kernels.elf import read_sections
from tf_blackwell.kernels.fatbin import Fatbin
from tf_blackwell.kernels.library import find_sites
from tf_blackwell.kernels.placement import Placement
from tf_blackwell.kernels.ptx import Ptx
from tf_blackwell.kernels.references import references_to
from tf_blackwell.kernels.rewrite import rewrite
from tf_blackwell.locks import needs
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.matrix.select import select
from tf_blackwell.runtime.startup.install import PACKAGE_INIT
from tf_blackwell.wheels import jit_warning
from tf_blackwell.wheels.archive import unpack
from tf_blackwell.wheels.metadata import BUILD_INFO
from tf_blackwell.wheels.retarget import Retargeting

BLACKWELL = Capability(12, 0)


def unpacked(wheel):
    with scratch_dir() as root:
        unpack(wheel, root)
        yield root


@pytest.fixture(scope="module")
def stock(spec, locks):
    yield from unpacked(download_wheel(locks.official_wheel(spec), spec.python))


@pytest.fixture(scope="module")
def retargeted(retargeted_wheel):
    yield from unpacked(retargeted_wheel)


@pytest.fixture(scope="module")
def stock_2_20(locks):
    row = select(load_matrix(resources.MATRIX), tensorflow="2.20.0")
    yield from unpacked(download_wheel(locks.official_wheel(row), row.python))


def test_bytes_outside_the_fatbins_and_the_warning_are_unchanged(stock, retargeted):
    def files(root):
        paths = (root / "tensorflow").rglob("*")
        return {path.relative_to(root).as_posix() for path in paths if path.is_file()}

    added = {name.rpartition("/")[0] for name in files(retargeted) - files(stock)}
    assert (added, files(stock) - files(retargeted)) == ({"tensorflow/_tf_blackwell"}, set())
    changed = {n for n in files(stock) if not filecmp.cmp(stock / n, retargeted / n, False)}
    spans = [(site.library, site.offset, site.fatbin.size) for site in find_sites(stock)]
    framework = (stock / jit_warning.LIBRARY).read_bytes()
    for piece in jit_warning.STOCK_PIECES:
        spans.append((jit_warning.LIBRARY, framework.index(piece.encode()), len(piece)))
    assert changed == {library for library, _, _ in spans} | {BUILD_INFO, PACKAGE_INIT}
    for name in changed - {BUILD_INFO, PACKAGE_INIT}:
        old, new = (bytearray((root / name).read_bytes()) for root in (stock, retargeted))
        for library, offset, size in spans:
            if library == name:
                old[offset : offset + size] = new[offset : offset + size]
        same = old == new  # Kept out of the assertion, which would print a gigabyte.
        assert same, name


@pytest.mark.parametrize("wheel", ["stock", "stock_2_20"])
def test_no_other_message_shares_the_warnings_text(request, wheel):
    """A linker may let one string be the end of another."""
    data = (request.getfixturevalue(wheel) / jit_warning.LIBRARY).read_bytes()
    sections = list(read_sections(data))
    constants = next(section for section in sections if section.name == ".rodata")
    starts = {constants.address_of(data.index(p.encode())): p for p in jit_warning.STOCK_PIECES}
    inside = {start + n for start, piece in starts.items() for n in range(len(piece))}
    assert sorted(found.target for found in references_to(inside, data, sections)) == sorted(starts)


def test_cuobjdump_finds_sm_120_in_every_fatbin(retargeted, tmp_path):
    sites = list(find_sites(retargeted))
    compiled = Counter(site.library for site in sites if not site.generated)
    assert (len(sites), compiled.total()) == (1479, 330)
    for library, count in compiled.items():
        assert nvidia.listed_architectures(retargeted / library) == [70, 80, 90, 120] * count
    for site in sites:
        if site.generated:
            with (retargeted / site.library).open("rb") as library:
                library.seek(site.offset)
                (tmp_path / "cut.fatbin").write_bytes(library.read(site.fatbin.size))
            assert nvidia.listed_architectures(tmp_path / "cut.fatbin") == [70, 80, 120]


def test_no_kernel_loses_a_block_size(stock, retargeted, tmp_path):
    compared = 0
    for old, new in zip(find_sites(stock), find_sites(retargeted), strict=True):
        if unbounded := Ptx.from_entry(old.fatbin.ptx[0]).kernels_without_launch_bounds():
            (tmp_path / "cut.fatbin").write_bytes(new.fatbin.to_bytes())
            now = nvidia.listed_registers(tmp_path / "cut.fatbin", 120)
            for entry in old.fatbin.cubins:
                for name, count in cubin.registers(entry.payload()).items():
                    if name in unbounded:
                        assert cubin.largest_block(now[name]) >= cubin.largest_block(count), name
                        compared += 1
    assert compared > 10_000


@pytest.mark.parametrize("wheel", ["stock", "stock_2_20"])
def test_every_fatbin_could_move(request, wheel):
    root = request.getfixturevalue(wheel)
    sites = [site for site in find_sites(root) if not site.linked_from]
    for library, group in groupby(sites, lambda site: site.library):
        doubled = {site: Fatbin(site.fatbin.entries * 2) for site in group}
        assert Placement.plan(root / library, doubled).moves.keys() == doubled.keys()


def test_a_second_retargeting_gives_the_same_files(spec, locks, retargeted_wheel):
    def members(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return [(m.filename, m.CRC, m.file_size, m.external_attr) for m in archive.infolist()]

    official = download_wheel(locks.official_wheel(spec), spec.python)
    tools = locks.pins(needs.assembler(spec))
    with scratch_dir() as folder:
        again = Retargeting(
            official, spec.capabilities, spec.cuda_release, None, tools
        ).write_wheel(folder)
        assert members(again) == members(retargeted_wheel)


def test_audit_of_stock_2_20(stock_2_20):
    audit = audit_folder(stock_2_20, [BLACKWELL])
    assert [audit.count(BLACKWELL, status) for status in Status] == [0, 319, 1150]
    assert sum(finding.is_linked_nccl for finding in audit.findings[BLACKWELL]) == 1


def test_every_locked_kernel_of_2_20_is_freed(stock_2_20):
    def code(entry):
        return re.sub(rb"//.*", b"", Ptx.from_entry(entry).text).split()

    generated = [site for site in find_sites(stock_2_20) if site.generated]
    assert len(generated) == 1149
    for site in generated:
        result = rewrite(site, [BLACKWELL], nvidia.toolchain()).fatbin
        assert cubin.capability(result.machine_code_for(BLACKWELL).payload()) == BLACKWELL
        locked = code(site.fatbin.ptx[0])
        assert code(result.ptx[0]) == [b"sm_90" if word == b"sm_90a" else word for word in locked]
