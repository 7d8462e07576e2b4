import socket

import pytest


@pytest.fixture
def names(monkeypatch):
    """Functions that give a host's addresses, by name. A real look-up would leave this machine."""
    known, real = {}, socket.getaddrinfo

    def look_up(host, *arguments, **options):
        addresses = known[host]() if host in known else [host]
        return [found for each in addresses for found in real(each, *arguments, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known
