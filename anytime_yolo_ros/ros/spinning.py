"""The life of a small node's process."""

import signal
from collections.abc import Callable

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

_ENDINGS = (signal.SIGINT, signal.SIGTERM)
_LOOK_PERIOD_S = 0.1


def spin_until_signalled(make_node: Callable[[], Node]) -> None:
    """Like `rclpy.spin`, but ends cleanly on two signals too, as Ctrl+C and a launcher may send."""
    received: list[int] = []
    for ending in _ENDINGS:
        signal.signal(ending, lambda number, _: received.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = make_node()
    while not received:
        rclpy.spin_once(node, timeout_sec=_LOOK_PERIOD_S)
    for ending in _ENDINGS:  # Python takes its handlers away as it exits, but leaves this.
        signal.signal(ending, signal.SIG_IGN)
    node.destroy_node()
    rclpy.shutdown()
