"""The parameter table declared on a node, and kept valid while it runs."""

from collections.abc import Callable, Iterable
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import ParameterException
from rclpy.node import Node

from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.ros.parameters import PARAMETERS, Parameter, camera_parameters

Values = dict[str, Any]


class Settings:
    def __init__(self, node: Node) -> None:
        # Set while a model is loaded. It applies changed live parameters, or raises to refuse.
        self.on_change: Callable[[Values], None] | None = None
        self._node = node
        self._table: dict[str, Parameter] = {}
        node.add_on_set_parameters_callback(self._on_set)
        self._declare(PARAMETERS)

    def read(self) -> Values:
        """Every parameter's value. A named camera's parameters are declared on first sight."""
        self._declare(camera_parameters(self._value("cameras")))
        return {name: self._value(name) for name in self._table}

    def _value(self, name: str) -> Any:
        parameter, value = self._table[name], self._node.get_parameter(name).value
        # `[]` in a parameter file arrives as no value at all.
        return parameter.default if value is None else parameter.checked(value)

    def _declare(self, parameters: Iterable[Parameter]) -> None:
        for parameter in parameters:
            if self._node.has_parameter(parameter.name):
                continue
            try:
                self._node.declare_parameter(
                    parameter.name, parameter.default, _describe(parameter)
                )
            except ParameterException as error:
                raise AnytimeYoloError(str(error)) from error
            self._table[parameter.name] = parameter

    def _on_set(self, changes: list[Any]) -> SetParametersResult:
        try:
            values = {
                change.name: self._table[change.name].checked(change.value)
                for change in changes
                if change.name in self._table
            }
            if self.on_change:
                self.on_change(self._live_part(values))
        except AnytimeYoloError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _live_part(self, values: Values) -> Values:
        """The others may be set to what they are, as `ros2 param load` does."""
        live = {name: value for name, value in values.items() if self._table[name].live}
        for name, value in values.items():
            if name not in live and value != self._value(name):
                raise AnytimeYoloError(
                    f"{name} cannot change while a model is loaded; restart the node, "
                    "or deactivate it and clean it up first"
                )
        return live


def _describe(parameter: Parameter) -> ParameterDescriptor:
    # Only a dynamically typed parameter takes 50 for 50.0, or an empty list.
    descriptor = ParameterDescriptor(description=parameter.description, dynamic_typing=True)
    constraints = [f"One of {', '.join(parameter.choices)}."] if parameter.choices else []
    if not parameter.live:
        constraints.append("Fixed while a model is loaded.")
    descriptor.additional_constraints = " ".join(constraints)
    if parameter.limits:
        low, high = parameter.limits
        if parameter.kind is int:
            whole = IntegerRange(from_value=low, to_value=high, step=parameter.step)
            descriptor.integer_range = [whole]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor
