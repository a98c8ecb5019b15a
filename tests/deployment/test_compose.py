"""What `docker-compose config` makes of the file. No container is run."""

from pathlib import Path

import pytest

from flowsieve.http.settings import ServeSettings
from flowsieve.kafka.settings import StreamSettings

EVERY_SERVICE = ("flowsieve", "flowsieve-cpu", "stream")


def published(config):
    return {
        name: port["host_ip"]
        for name, service in config["services"].items()
        for port in service.get("ports", ())
    }


def test_by_default_the_service_insists_on_a_gpu(compose):
    services = compose()["services"]
    assert services.keys() == {"flowsieve", "prometheus", "grafana"}
    (device,) = services["flowsieve"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]
    assert services["flowsieve"]["environment"]["FLOWSIEVE_DEVICE"] == "cuda"


@pytest.mark.parametrize(("name", "others"), [("flowsieve-cpu", set()), ("stream", {"kafka"})])
def test_one_name_starts_a_stack_that_needs_no_gpu(compose, name, others):
    services = compose(name)["services"]
    assert services.keys() == {name, "prometheus", "grafana", *others}
    assert not any("deploy" in service for service in services.values())


def test_only_the_service_can_be_published_beyond_loopback(compose):
    assert set(published(compose(*EVERY_SERVICE)).values()) == {"127.0.0.1"}
    wide = published(compose(*EVERY_SERVICE, FLOWSIEVE_PUBLISH="0.0.0.0"))
    assert {name for name in wide if wide[name] != "127.0.0.1"} == {"flowsieve", "flowsieve-cpu"}


def test_nothing_has_a_password(compose):
    services = compose(*EVERY_SERVICE)["services"]
    grafana = services["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            assert value is None or not any(word in name for word in ("PASSWORD", "TOKEN"))


def test_every_mount_and_variable_exists(compose):
    for name, service in compose(*EVERY_SERVICE)["services"].items():
        for volume in service.get("volumes", ()):
            assert volume["type"] == "volume" or Path(volume["source"]).is_dir()
        settings = StreamSettings if name == "stream" else ServeSettings
        for variable in service.get("environment", ()):
            if variable.startswith("FLOWSIEVE_"):
                assert variable.removeprefix("FLOWSIEVE_").lower() in settings.model_fields
