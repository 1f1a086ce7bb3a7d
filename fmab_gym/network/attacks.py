"""Calling a user's attack function, from compiled code, on each message that a liar sends.

A kernel cannot hold a Python function, but it can hold an integer. So `Attacker` wraps the function
in a C callback and is itself that callback's address, which `call_attacker` calls. The callback's
arguments are integers too: the message's header, and the address of its content.

No exception can pass through a C callback. If the attack fails, the callback stores a description
of the error and returns 1. The kernel then raises `AttackError`, which picks the description up.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fmab_gym._jit.jit import JIT_IS_ON
from fmab_gym._utils.errors import FMABError, describe_error
from fmab_gym.network.message import Message

_N_ARGUMENTS = 6  # They are those of `_apply_attack`, from `sender` on.
_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * _N_ARGUMENTS)
_SUCCESS, _FAILURE = range(2)
_last_failure = threading.local()


class AttackError(FMABError):
    """The user's attack function raised, or returned something that cannot be sent.

    A kernel raises it with no arguments, and it then describes this thread's last failure.
    Unpickling passes it the finished message.
    """

    def __init__(self, *args: str) -> None:
        if not args:
            args = (f"the attack function failed: {_last_failure.cause}",)
        super().__init__(*args)


class Attacker(int):
    """The address of a C callback that applies an attack to a payload, or 0 if there is no attack.

    Attributes:
        attack: The user's function, which takes a `Message` and returns the values to send.
        callback: The ctypes object. The address is valid for as long as this is alive.
    """

    attack: Callable[[Message], Any] | None
    callback: Any

    def __new__(cls, attack: Callable[[Message], Any] | None) -> "Attacker":
        """Wrap the function, if there is one, in a callback."""
        callback = None
        address = 0
        if attack:
            callback = _Callback(partial(_apply_attack, attack))
            address = ctypes.cast(callback, ctypes.c_void_p).value or 0

        attacker = super().__new__(cls, address)
        attacker.attack = attack
        attacker.callback = callback
        return attacker

    def __reduce__(self) -> tuple[Any, ...]:
        # An address means nothing in another process, so a copy makes its own callback.
        return Attacker, (self.attack,)


def _apply_attack(
    attack: Callable[[Message], Any],
    sender: int,
    kind: int,
    round_: int,
    address: int,
    n_values: int,
    n_integers: int,
) -> int:
    """Overwrite the values at `address` with what the attack returns. Return 1 if that fails."""
    array_type = ctypes.c_int64 * (n_values + n_integers)
    content = np.ctypeslib.as_array(array_type.from_address(address))
    values = content[:n_values].view(np.float64)
    integers = content[n_values:]

    try:
        forged = attack(Message(sender, kind, round_, values.copy(), integers.copy()))
        if forged is None or np.shape(forged) not in ((), values.shape):
            raise FMABError(f"it must return the {n_values} values to send in the message's place")
        values[:] = forged
    except BaseException as error:
        _last_failure.cause = describe_error(error)
        return _FAILURE
    return _SUCCESS


def call_attacker(attacker: Any, arguments: tuple[Any, ...]) -> int:
    """Call an attacker's callback, and return 1 if the attack failed.

    This version runs only with the JIT off. Otherwise `_call_by_address` replaces it.
    """
    return int(attacker.callback(*arguments))


def _call_by_address(typing_context: Any, attacker: Any, arguments: Any) -> Any:
    """Define the numba intrinsic that treats `attacker` as a function pointer and calls it."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        address, argument_tuple = operands
        word = ir.IntType(64)
        pointer_type = ir.FunctionType(word, [word] * _N_ARGUMENTS).as_pointer()
        unpacked = [builder.extract_value(argument_tuple, index) for index in range(_N_ARGUMENTS)]
        return builder.call(builder.inttoptr(address, pointer_type), unpacked)

    signature = types.int64(types.int64, types.UniTuple(types.int64, _N_ARGUMENTS))
    return signature, generate


if JIT_IS_ON:
    call_attacker = intrinsic(_call_by_address)
