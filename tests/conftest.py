import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.llm_server import LLMServer
from tests.sources import write_vqa

os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

QUIET = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def private_environment():
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
        patch.setenv("VQAGEN_CACHE", cache)
        patch.setenv("HF_DATASETS_CACHE", cache)
        for name in [name for name in os.environ if name.startswith("OPENAI_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def data(tmp_path):
    return write_vqa(tmp_path / "vqa")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def llm(tmp_path, monkeypatch):
    monkeypatch.setenv("VQAGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("vqagen.models.llm.endpoint.FIRST_BACKOFF_SECONDS", 0.01)
    with LLMServer() as server:
        yield server


@pytest.fixture(scope="session")
def scheduler(private_environment, tmp_path_factory):
    """One cluster for the tests that are not about clusters."""
    from tests.processes import DaskCluster

    with DaskCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2)
        yield cluster.address


@pytest.fixture
def build(scheduler, data, out):
    import vqagen

    def run(**options):
        defaults = {"data": data, "out": out, "image_shifts": "fog,contrast", "question_shifts": "none"}
        return vqagen.build("vqa_v2", **defaults | {"scheduler": scheduler, "progress": False} | options)

    return run


@pytest.fixture(scope="session")
def built(tmp_path_factory, scheduler):
    """A finished dataset with all four views, for the commands that only read one."""
    import vqagen

    folder = tmp_path_factory.mktemp("built")
    data = write_vqa(folder / "vqa", {"train": 6, "val": 4})
    shifts = {"image_shifts": "fog,contrast,pixelate", "question_shifts": "indian_critic,british_critic"}
    options = {"severity": "1,5", "shard_images": 2, "settings": {"guard.enabled": False}, "progress": False}
    with LLMServer() as llm:
        vqagen.build("vqa_v2", data, folder / "out", llm_url=llm.url, scheduler=scheduler, **shifts, **options)
    return folder / "out"


@pytest.fixture(scope="session")
def planted(tmp_path_factory, scheduler):
    """A dataset with enough photos to rank shifts, and two models that are weak under the same two of them."""
    from tests.planted import write_planted

    return write_planted(tmp_path_factory.mktemp("planted"), scheduler)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which spares importing torch again. Gives what it printed."""
    from vqagen.cli import app

    def run(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    from tests import tiny_models

    return tiny_models.write_all(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session", params=["tiny", "published"])
def chat_model_name(request, tmp_path_factory):
    """A value for `personas.model`. Not every mirror of Hugging Face has the default chat model."""
    from tests.tiny_chat_model import write_chat_model
    from vqagen import InputError
    from vqagen.core.settings import DEFAULT_CHAT_MODEL
    from vqagen.models.hub import find_model

    if request.param == "tiny":
        return str(write_chat_model(tmp_path_factory.mktemp("chat")))
    try:
        find_model(DEFAULT_CHAT_MODEL)
    except InputError as error:
        pytest.skip(str(error))
    return DEFAULT_CHAT_MODEL


@pytest.fixture(scope="session")
def feature_models(tmp_path_factory):
    """Flags that give an analysis tiny models."""
    from tests import tiny_vision_models as tiny

    image, text = (tiny.saved(make, tmp_path_factory.mktemp("features")) for make in (tiny.resnet, tiny.bert))
    return [f"--set=analysis.{setting}" for setting in (f"image_model={image}", f"text_model={text}", "inception=none")]


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return SHARED


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*QUIET.split(), "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(params=[1280, 390])
def screen(request, browser):
    """The browser, at a laptop's width and then at a phone's."""
    metrics = {"width": request.param, "height": 760, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    yield browser
    assert not browser.get_log("browser")
    assert browser.execute_script("return document.documentElement.scrollWidth") <= request.param
