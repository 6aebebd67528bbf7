"""Who may call: the configured API keys, or one made for a server that others can reach."""

import ipaddress
import os
import secrets
from pathlib import Path

from clusterd.errors import InvalidInputError
from clusterd.settings import Settings

DEFAULT_TENANT = "default"


def is_loopback(host: str) -> bool:
    """Returns whether an address or a host name can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def key_file(settings: Settings) -> Path:
    """Returns the path of the API key that a server makes for itself."""
    return settings.data_dir / "api-key"


def _configured(entries: str) -> dict[str, str]:
    keys: dict[str, str] = {}
    for position, entry in enumerate(filter(None, map(str.strip, entries.split(","))), start=1):
        tenant, key = map(str.strip, entry.split(":", 1) if ":" in entry else (DEFAULT_TENANT, entry))
        if not (key and 0 < len(tenant) <= 128) or keys.setdefault(key, tenant) != tenant:
            raise InvalidInputError(
                "invalid_setting",
                f"Entry {position} of CLUSTERD_API_KEYS must be tenant:key, with a key that no other tenant has.",
            )
    return keys


def _generated_key(path: Path) -> str:
    if not path.exists() or not path.read_text().strip():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_hex(24) + "\n")
    return path.read_text().strip()


def keys_of(settings: Settings) -> dict[str, str]:
    """Returns each API key's tenant. It is empty only for a server on a loopback address."""
    keys = _configured(settings.api_keys.get_secret_value())
    if keys or is_loopback(settings.host):
        return keys
    if settings.is_shared:
        raise InvalidInputError(
            "invalid_setting", "Replicas that others can reach need the same keys. Set CLUSTERD_API_KEYS to tenant:key."
        )
    return {_generated_key(key_file(settings)): DEFAULT_TENANT}
