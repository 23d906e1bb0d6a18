"""Python functions as tools."""

import json
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest

from termchat.core.errors import TermchatError
from termchat.tools.functions import program_tool
from termchat.tools.tool import StopSignal, ToolError


@dataclass
class Place:
    city: str
    country: str = "NO"


def weather(
    place: Place, day: "date", unit: Literal["C", "F"] = "C", hours: Annotated[int, "Ahead"] = 0
):
    """The forecast for a day.

    Args:
        place: Where
            it is for.
    """
    return {"for": place, "day": day, "unit": unit}


def run(function, **arguments):
    return program_tool(function).run(arguments, StopSignal()).text


def test_the_signature_and_the_docstring_describe_the_tool():
    spec = program_tool(weather).spec
    assert (spec.name, spec.description) == ("weather", "The forecast for a day.")
    schema = json.loads(spec.parameters)
    assert schema["required"] == ["place", "day"]
    assert schema["properties"]["place"]["description"] == "Where it is for."
    assert schema["properties"]["unit"] == {"enum": ["C", "F"], "default": "C"}
    assert schema["properties"]["hours"] == {
        "type": "integer",
        "description": "Ahead",
        "default": 0,
    }
    assert schema["$defs"]["Place"]["required"] == ["city"]


def test_arguments_arrive_as_their_types_and_the_result_leaves_as_json():
    result = run(weather, place={"city": "Tromsø"}, day="2026-01-31")
    place = '{"city": "Tromsø", "country": "NO"}'
    assert result == f'{{"for": {place}, "day": "2026-01-31", "unit": "C"}}'


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [({}, "missing required field `day`"), ({"day": "soon"}, "day"), ({"x": 1}, "unknown field")],
)
def test_wrong_arguments_are_explained_to_the_model(arguments, problem):
    with pytest.raises(ToolError, match=problem):
        run(weather, place={"city": "Oslo"}, **arguments)


def test_an_exception_becomes_the_result():
    def divide(a: int, b: int):
        return a / b

    with pytest.raises(ToolError, match="ZeroDivisionError: division by zero"):
        run(divide, a=1, b=0)


def test_methods_coroutines_and_partials_are_tools_too():
    class Shop:
        async def price(self, item, *, key: str, **_):
            """What it costs."""
            return f"{item} {key}"

    bound = partial(Shop().price, key="secret")
    spec = program_tool(bound).spec
    assert (spec.name, spec.description) == ("price", "What it costs.")
    assert "key" not in spec.parameters
    assert run(bound, item="tea") == "tea secret"


def test_a_function_that_cannot_be_described_is_refused_by_name():
    def odd(signal: type[int]): ...

    def unnamed(a, /): ...

    def unknown(a: "Missing"): ...  # noqa: F821

    for function in (odd, unnamed, unknown, lambda: 1):
        with pytest.raises(TermchatError, match=f"{function.__name__} cannot be a tool: "):
            program_tool(function)
