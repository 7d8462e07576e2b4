"""Speaks the replica's side of PostgreSQL's streaming protocol, and applies only when told to."""

import struct
import threading
from contextlib import contextmanager

import psycopg


@contextmanager
def stalled_replica(app):
    """Yields a function that makes it catch up. A real standby would need a copy of the cluster."""
    applying, stopping = threading.Event(), threading.Event()
    with psycopg.connect(app.url, replication="true", autocommit=True) as connection:
        stream = connection.pgconn
        start = stream.exec_(b"IDENTIFY_SYSTEM").get_value(0, 2)
        stream.exec_(b"START_REPLICATION " + start)
        high, low = (int(part, 16) for part in start.split(b"/"))

        def follow(received):
            applied = received
            while not stopping.wait(0.05):
                stream.consume_input()
                while (message := stream.get_copy_data(1))[0] > 0:
                    if message[1][:1] == b"w":
                        received = struct.unpack("!Q", message[1][1:9])[0] + message[0] - 25
                applied = received if applying.is_set() else applied
                stream.put_copy_data(
                    struct.pack("!cQQQQ?", b"r", received, received, applied, 0, False)
                )
                stream.flush()

        thread = threading.Thread(target=follow, args=[high << 32 | low])
        thread.start()
        try:
            yield applying.set
        finally:
            stopping.set()
            thread.join()
            connection.close()
