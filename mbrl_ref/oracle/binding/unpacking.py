"""Finds how a caller will unpack a result, so that a substitute can return what any version of an API would."""

import dis
from functools import cache
from types import CodeType, FrameType

LOOKAHEAD = 8


def find_unpacked_names(caller: FrameType) -> tuple[str, ...] | None:
    """Return the variables that take the result of the call in progress, or None if it is not unpacked.

    A target that is not a plain variable has the name "".
    """
    return _read_targets(caller.f_code, caller.f_lasti)


def is_indexed(caller: FrameType) -> bool:
    """Return whether the result of the call in progress is at once indexed by 0, as in `env.reset()[0]`."""
    load, operation, *_ = [*_list_following(caller.f_code, caller.f_lasti), None, None]
    return load is not None and operation is not None and load.argval == 0 and operation.argrepr == "[]"


@cache
def _list_following(code: CodeType, offset: int) -> list[dis.Instruction]:
    return [instruction for instruction in dis.get_instructions(code) if instruction.offset > offset][
        :LOOKAHEAD
    ]


@cache
def _read_targets(code: CodeType, offset: int) -> tuple[str, ...] | None:
    instructions = _list_following(code, offset)
    if instructions[0].opname == "UNPACK_SEQUENCE":
        return _list_stored_names(instructions[1:], instructions[0].argval)
    # An instrumented step passes through one more call.
    if instructions[0].opname == "CALL" and instructions[1].opname == "UNPACK_SEQUENCE":
        return _list_stored_names(instructions[2:], instructions[1].argval)
    return None


def _list_stored_names(instructions: list[dis.Instruction], count: int) -> tuple[str, ...]:
    names: list[str] = []
    for instruction in instructions:
        if instruction.opname == "STORE_FAST_STORE_FAST":
            names += instruction.argval
        elif instruction.opname == "STORE_FAST_LOAD_FAST":
            names.append(instruction.argval[0])
        elif instruction.opname.startswith("STORE_"):
            names.append(str(instruction.argval))
    return tuple([*names, *[""] * count][:count])
