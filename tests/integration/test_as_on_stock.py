"""Programs do the same with the start-up code as without it, on the stand-in device."""

import re

import pytest

from support.caches import STOCK, STOCK_WITH_CUBLAS, TUNED, Cache, code, used_triton


@pytest.fixture
def cache(start, tmp_path):
    return Cache(tmp_path / "cache", start)


def complaints(run):
    """The warnings and errors of its log, without their times."""
    lines = re.findall(r"(?m)^(?:[WEF]\d{4} \S+ +\d+ (.*)|(tf-blackwell.*))", run.stderr)
    return sorted(map("".join, lines))


@pytest.mark.parametrize(
    "steps",
    ["split_gpu random_on_both", pytest.param("random_in_sessions", marks=pytest.mark.slow)],
)
def test_each_compile_of_a_random_op_gets_stocks_own_key(cache, steps):
    """XLA writes the key into the machine code."""
    stock = code(cache.run(steps, environment=STOCK_WITH_CUBLAS))
    assert len(set(stock)) == len(stock) == 2
    assert [code(cache.run(steps)) for _ in range(2)] == [stock] * 2
    assert not cache.kinds()["executables"]


def test_determinism_that_came_too_late_in_one_run_holds_in_the_next(cache):
    exported = {"TF_DETERMINISTIC_OPS": "1"}
    late = cache.run("ask_determinism TF_DETERMINISTIC_OPS=1 scatter ask_determinism")
    assert (late.stdout, cache.kinds()["executables"]) == ("determinism False\n" * 2, 1)
    stock = code(cache.run("scatter", environment=STOCK_WITH_CUBLAS | exported))
    assert code(cache.run("scatter", environment=exported)) == stock != code(late)


@pytest.mark.slow
@pytest.mark.parametrize(("before", "is_in_time"), [("without_xla", True), ("scatter", False)])
def test_the_variable_for_determinism_is_read_when_stock_reads_it(cache, before, is_in_time):
    steps = f"{before} TF_DETERMINISTIC_OPS=1 ask_determinism"
    printed = {cache.run(steps, environment=each).succeeded().stdout for each in (STOCK, {}, {})}
    assert printed == {f"determinism {is_in_time}\n"}


def test_a_second_run_has_stocks_code_and_complaints_and_no_thread(cache):
    steps = "work_with_sleep_mocked shapes saved_model"
    stock = cache.run(steps, environment=STOCK_WITH_CUBLAS)
    assert cache.files() == set()
    first, second = (cache.run(f"{steps} show_compiled toggle_tf32") for _ in range(2))
    for run, compiled in ((first, 4), (second, 0)):
        ending = f"sleeps 0 threads 1\ncompiled {compiled}\nnew descriptors 0\n"
        assert run.succeeded().stdout.endswith(ending)
        assert complaints(run) == complaints(stock) != []
    assert code(first) == code(stock)
    # A cached executable comes without the candidates that tuning tried.
    assert len(code(second)) == 5
    assert set(code(second)) <= set(code(stock))


@pytest.mark.parametrize(
    ("steps", "variables", "expected"),
    [
        ("work", {}, False),
        ("work", {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm"}, True),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("work", STOCK, True),
                ("work", TUNED, True),
                ("work", TUNED | {"XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false"}, False),
                ("work_in_a_session", {}, False),
                ("work_in_a_session", TUNED, True),
            ]
        ),
    ],
    ids=str,
)
def test_matrix_products_are_left_to_cublas_unless_the_user_asks(cache, steps, variables, expected):
    assert used_triton(cache.run(steps, environment=variables)) == expected


@pytest.mark.slow
def test_large_constants_take_no_room_and_need_none(cache):
    small = {"/tmp": "size=16m,mode=1777", "/home/tf/.cache": "size=16m,mode=1777"}
    run = cache.run("large_constants show_room_taken", mode=None, tmpfs=small).succeeded()
    assert run.stdout == "in memory 0 in /tmp 0\n"
    assert "tf-blackwell:" not in run.stderr


def test_neither_ctrl_c_nor_a_closed_stderr_with_no_cache_costs_the_gpu(cache):
    # As in a venv, only the start-up code can then find CUDA's libraries.
    options = {"volumes": ["/dev/null:/etc/ld.so.cache:ro"], "mode": None, "user": 4321}
    steps = "close_stderr interrupted_listing work"
    run = cache.run(steps, environment={"HOME": "/nowhere"}, **options)
    assert run.succeeded().stdout == "interrupted\nworked on Stand-in 12.0\n"
    assert cache.run("work", environment=STOCK, **options).succeeded().stdout == ""
