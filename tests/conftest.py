import ctypes
import gc
import logging
import os
import platform

import pytest

from tests import shortcuts, support
from tfsumm import runtime

os.environ["NO_GCE_CHECK"] = "true"
os.environ["CUDA_VISIBLE_DEVICES"] = ""
runtime.configure()
runtime.collect_garbage_seldom()
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
if GLIBC:
    GLIBC.mallopt(-8, 1)  # M_ARENA_MAX: with a heap for each thread, freed memory is seldom reused
logging.getLogger("tfsumm").setLevel(logging.INFO)

SLOW_FILES = ("test_contract", "test_training", "test_server", "test_released", "test_objective")


def pytest_collection_modifyitems(items):
    """Slow files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.stem not in SLOW_FILES)


def pytest_sessionfinish():
    """pytest and Python collect garbage several times on leaving, and each walks every trace."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def two_logical_cpus():
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    shortcuts.take()


@pytest.fixture(scope="module", autouse=True)
def freed_traces():
    """A file's traced graphs take up to a few GB, and only the garbage collector frees them."""
    yield
    shortcuts.forget_traces()
    support.traces.cache_clear()
    gc.collect()


@pytest.fixture(autouse=True)
def freed_memory():
    """glibc would keep the gigabytes that one test's tensors took, for the rest of the session."""
    yield
    if GLIBC:
        GLIBC.malloc_trim(0)


@pytest.fixture
def may_stutter(monkeypatch):
    """For tests of search itself. Random weights say word after word twice, which is then cut."""
    shortcuts.forget_traces()
    name = "tfsumm.decoding.search.whole_sentences._before_any_stutter"
    monkeypatch.setattr(name, lambda tokenizer, found, articles: found)
    yield
    shortcuts.forget_traces()


@pytest.fixture(scope="session")
def shared():
    folder = support.shared_folder()
    if not (folder and folder.is_dir()):
        pytest.skip("needs the real corpora: set TFSUMM_SHARED to their folder")
    return folder


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora")
    sizes = {"source": 200, "target": 40}
    return {role: str(support.write_corpus(folder / role, role, n)) for role, n in sizes.items()}


@pytest.fixture(scope="session")
def model():
    """A small trained model with both styles."""
    from tfsumm import api

    return api.load(support.RELEASED / "run")


@pytest.fixture(scope="session")
def exported(model, tmp_path_factory):
    return model.export(tmp_path_factory.mktemp("exports"))


@pytest.fixture(scope="session")
def setup(corpora, tmp_path_factory):
    """Makes the phases of a run with the given options, over examples that are prepared once."""
    from tfsumm.options.train_config import TrainConfig
    from tfsumm.storage.run_folder import RunFolder
    from tfsumm.training.phases import plan
    from tfsumm.training.setup import preparation

    folder = RunFolder(tmp_path_factory.mktemp("run"))
    base = support.TINY | corpora | {"transfer_steps": 11}
    preparation.prepare(TrainConfig.from_options(base), folder, None)
    prepared = preparation.load(folder)

    def make(**options):
        config = TrainConfig.from_options(base | options)
        return prepared, {
            p.name: p for p in plan(config, prepared.examples, prepared.start.model_config)
        }

    return make
