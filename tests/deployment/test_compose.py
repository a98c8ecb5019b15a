"""What `docker-compose config` makes of the file. No container is run."""

import tomllib
from pathlib import Path

import pytest
from tests.conftest import ROOT

from flowsieve.cli.stream import Settings as StreamSettings
from flowsieve.http.settings import ServeSettings

EVERY_SERVICE = ("flowsieve", "flowsieve-cpu", "flowsieve-interface", "stream", "train")


def published(config):
    return {
        (name, port["target"]): port["host_ip"]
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
    opened = {port for port, address in wide.items() if address != "127.0.0.1"}
    assert opened == {("flowsieve", 8000), ("flowsieve-cpu", 8000)}


def test_a_new_token_recreates_prometheus(compose):
    """Compose recreates a container when this hash changes."""
    assert len({compose("--hash", "prometheus", FLOWSIEVE_TOKEN=token) for token in "aab"}) == 2


def test_variables_switch_on_following_and_netflow(compose):
    off = compose()["services"]["flowsieve"]
    assert off["environment"]["FLOWSIEVE_FOLLOW"] == off["environment"]["FLOWSIEVE_NETFLOW"] == ""
    assert not any(port.get("published") for port in off["ports"] if port["protocol"] == "udp")
    on = compose(FLOWSIEVE_LOGS="/opt/zeek", FLOWSIEVE_NETFLOW="192.0.2.1:9995")
    on = on["services"]["flowsieve"]
    assert on["environment"]["FLOWSIEVE_FOLLOW"] == "/opt/zeek"
    logs = on["volumes"][1]
    assert (logs["source"], logs["target"], logs["read_only"]) == ("/opt/zeek", "/opt/zeek", True)
    (udp,) = (port for port in on["ports"] if port["protocol"] == "udp")
    assert (udp["host_ip"], udp["published"]) == ("192.0.2.1", "9995")
    assert on["environment"]["FLOWSIEVE_NETFLOW"] == f"0.0.0.0:{udp['target']}"


def test_an_interface_is_metered_with_one_capability_and_served_on_loopback(compose):
    (service,) = compose("flowsieve-interface", FLOWSIEVE_INTERFACE="eth1")["services"].values()
    assert (service["network_mode"], service["command"]) == ("host", ["serve", "--interface=eth1"])
    assert (service["cap_drop"], service["cap_add"]) == (["ALL"], ["NET_RAW"])
    assert service["environment"]["FLOWSIEVE_HOST"] == "127.0.0.1"


def test_each_image_is_built_with_extras_that_exist(compose):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    services = compose(*EVERY_SERVICE)["services"]
    for name in EVERY_SERVICE[1:]:
        extras = services[name]["build"]["args"]["EXTRAS"].split(",")
        assert set(extras) <= project["optional-dependencies"].keys()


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
