"""Gets all that a repair installs, before anything is changed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uv import find_uv_bin

from tf_blackwell.host import pip, resources
from tf_blackwell.locks import needs
from tf_blackwell.locks.store import Locks
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.matrix.flavors import rival_constraints
from tf_blackwell.matrix.load import load_matrix
from tf_blackwell.repair.plan import Repair
from tf_blackwell.runtime.mend.transaction import Order
from tf_blackwell.strategies import strategy_for
from tf_blackwell.wheels import archive, requirements


def order_for(repair: Repair, tensorflow: Path | None = None) -> tuple[Path, Order]:
    """Return TensorFlow's wheel, which is retargeted unless it is given, and the whole order."""
    spec = repair.spec
    others = [change for change in repair.changes if change.key != "tensorflow"]
    pool = ThreadPoolExecutor(4)
    try:
        # The downloads wait for the network, while ptxas has the processor.
        downloads = {
            change.key: pool.submit(pip.download_dependency, change.name, change.after, spec.python)
            for change in others
        }
        tensorflow = tensorflow or strategy_for(spec).wheel(_locks().plan(spec))
        wheels = {key: str(download.result()) for key, download in downloads.items()}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if len(others) < len(repair.changes):
        wheels["tensorflow"] = str(tensorflow)
    # pip only warns when it breaks what an installed package requires. It obeys constraints.
    limits = requirements.declared(tensorflow, spec.python)
    constraints = [
        f"tensorflow=={archive.parse_name(tensorflow)[1]}",
        *(f"{need.name}{need.specifier}" for need in limits if need.specifier),
        *catalog().avoided_releases,
        *rival_constraints(),
    ]
    order = Order(repair.python.executable, find_uv_bin(), wheels, constraints, repair.recipe)
    return tensorflow, order


def self_test_packages(repair: Repair) -> Path:
    """Return a folder with what the self-test imports, for the environment's Python."""
    return pip.install_tools(_locks().pins(needs.selftest(repair.spec)), repair.spec.python)


def _locks() -> Locks:
    return Locks(resources.MATRIX, load_matrix(resources.MATRIX))
