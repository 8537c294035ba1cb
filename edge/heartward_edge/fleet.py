"""Many nodes in one process."""

import resource
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from heartward_edge.node import Node
from heartward_shared.enrolment import DeviceCredential
from heartward_shared.errors import HeartwardError
from heartward_shared.loop_thread import LoopThread


@contextmanager
def open_nodes(
    credential_files: Iterable[Path], gateways: Sequence[str], folder: Path
) -> Iterator[list[Node]]:
    """Run a node for each credential, all on one thread. Any `gateways` replace the credentials' own."""
    # Each node holds its outbox's files and a socket for each gateway.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        thread = stack.enter_context(closing(LoopThread()))
        nodes: dict[str, Node] = {}
        for credential in map(DeviceCredential.load, credential_files):
            if credential.device in nodes:
                raise HeartwardError(f"device {credential.device} is given twice; each sensor needs its own")
            credential = replace(credential, gateways=tuple(gateways) or credential.gateways)
            nodes[credential.device] = stack.enter_context(Node(credential, folder, thread=thread))
        yield list(nodes.values())
