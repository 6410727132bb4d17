"""How controllers meet the twin: the protocol, both of its ends, and Gymnasium's interfaces."""

from celltwin.data.lazy import on_first_use

# Loaded on first use, so that a controller's process never imports the twin.
_MODULES = {
    "Controller": "controller",
    "Observation": "link",
    "BridgeError": "client",
    "connect": "client",
    "open_local": "local",
    "Task": "task",
    "PolicyController": "task",
    "LOAD_BALANCING": "task",
    "NetworkEnv": "env",
    "VectorNetworkEnv": "vector",
    "SectorsEnv": "sectors",
}
__all__ = list(_MODULES)
__getattr__ = on_first_use(__name__, _MODULES)


def _register() -> None:
    from gymnasium import register

    for name, maker in {
        "LoadBalancing": "scalar",
        "MOLoadBalancing": "vector",
        "Steering": "steering",
    }.items():
        register(
            f"{name}-v0",
            entry_point=f"{__name__}.presets:{maker}_env",
            vector_entry_point=f"{__name__}.presets:{maker}_envs",
            disable_env_checker=maker == "vector",
        )


_register()
