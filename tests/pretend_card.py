"""A pretend CUDA card. Values stay in the host's memory, a mark on their storage says that they are on the card, and
whatever CUDA would refuse is refused. It cannot show that a kernel exists, nor how fast it is.

`install` changes torch for good, so it needs a process of its own.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CARD, HOST, aten = torch.device("cuda", 0), torch.device("cpu"), torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
WAITING = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.bincount, aten._unique2}

# `result_on_card` overrides where the inputs would put a result. Inside one of torch's own composite steps, its
# temporaries see the real device, so `is_inside` lets them follow the card.
now = SimpleNamespace(result_on_card=None, generator_on_card=None, is_inside=False, is_capturing=False)


class MisplacedError(RuntimeError):
    pass


@contextmanager
def meanwhile(**changes):
    before = {name: getattr(now, name) for name in changes}
    vars(now).update(changes)
    try:
        yield
    finally:
        vars(now).update(before)


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage()


def on_card(tensor):
    return hasattr(storage_of(tensor), "on_card")


def marked(tensor):
    storage_of(tensor).on_card = True
    return tensor


def names_card(device):
    return device is not None and torch.device(device).type == "cuda"


def refuse_if(is_wrong, why):
    if is_wrong:
        raise MisplacedError(why)


def wait_for_card(what):
    refuse_if(now.is_capturing, f"{what} waits for the card while a graph is captured")


class Generator(torch.Generator):
    def __new__(cls, device=HOST):
        return super().__new__(cls)

    def __init__(self, device=HOST):
        self.on_card = names_card(device)

    @property
    def device(self):
        return CARD if self.on_card else HOST


class Calls(TorchFunctionMode):
    """What Python sees: a tensor's device, moves to and from the card, and tensors that are made there."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        is_of_card = bool(args) and isinstance(args[0], Tensor) and on_card(args[0])
        if name == "__get__":
            answers = {"device": CARD, "is_cuda": True, "is_cpu": False} if is_of_card else {}
            return answers[one] if (one := function.__self__.__name__) in answers else function(*args)
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        if name == "pin_memory":
            return args[0]
        if function in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self._moved(function, *args, **kwargs)
        if is_of_card:
            refuse_if(name in ("numpy", "__array__"), "a tensor on the card is no NumPy array")
            if name == "tolist":
                wait_for_card(name)
            if name in ("quantile", "nanquantile", "__deepcopy__"):
                with meanwhile(is_inside=True, is_capturing=False):
                    return marked(function(*args, **kwargs))
        is_for_card = names_card(kwargs.get("device"))
        if is_for_card:
            kwargs = kwargs | {"device": HOST}
        if function in (torch.tensor, torch.as_tensor, Tensor.new_tensor) and (
            is_for_card or (is_of_card and name == "new_tensor")
        ):
            wait_for_card("a tensor of Python's values")
            return marked(function(*args, **kwargs).clone())
        generator = kwargs.get("generator")
        with meanwhile(
            result_on_card=is_for_card or None, generator_on_card=generator and getattr(generator, "on_card", False)
        ):
            return function(*args, **kwargs)

    @staticmethod
    def _moved(function, tensor, *args, copy=False, **kwargs):
        device, dtype, layout = HOST if function is Tensor.cpu else CARD, None, None
        if function is Tensor.to:
            device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
            if args and isinstance(args[0], Tensor):
                device = CARD if on_card(args[0]) else HOST
        stays = device is None or names_card(device) == on_card(tensor)
        if not stays:
            wait_for_card("a copy between the host and the card")
        with meanwhile(result_on_card=None if stays else names_card(device)):
            return tensor.to(dtype=dtype, copy=copy or not stays, memory_format=layout or torch.preserve_format)


class Kernels(TorchDispatchMode):
    """What would run on the card: all of a kernel's tensors must be there, but for scalars and indices."""

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, kernel.overloadpacket
        with torch._C.DisableTorchFunction():
            tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
            uses_card = any(map(on_card, tensors))
            if uses_card and not now.is_inside:
                self._check(kernel, args, [one for one in tensors if one.dim() and not on_card(one)])
            is_for_card = now.result_on_card
            if is_for_card is None:
                is_for_card = uses_card or (now.is_inside and not tensors)
            if kwargs.get("generator") is not None:
                refuse_if(now.generator_on_card != is_for_card, f"the generator of {kernel} is on the other device")
            result = kernel(*args, **kwargs)
            if is_for_card and kind not in (aten.copy_, aten.set_):
                for one in tree_leaves(result):
                    if isinstance(one, Tensor):
                        marked(one)
            return result

    @staticmethod
    def _check(kernel, args, on_host):
        kind = kernel.overloadpacket
        is_indexing = kind in INDEXING and on_card(args[0])
        indices = [one for one in args[1] if one is not None] if is_indexing else []
        if kind not in (aten.copy_, aten.set_):
            strays = [tuple(one.shape) for one in on_host if not any(one is index for index in indices)]
            refuse_if(strays, f"{kernel} got tensors on the card, and on the host those of shapes {strays}")
            writes_to_host = kernel._schema.is_mutable and isinstance(args[0], Tensor) and not on_card(args[0])
            refuse_if(writes_to_host, f"{kernel} writes the card's values into a tensor on the host")
        if on_host or kind in WAITING or any(index.dtype == torch.bool for index in indices):
            wait_for_card(kernel)


def install():
    stream = SimpleNamespace(wait_stream=lambda _: None)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (9, 0),
        "get_device_name": "a pretend card",
        "get_arch_list": [],
        "get_rng_state_all": [],
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_stream": stream,
        "Stream": stream,
        "stream": nullcontext(),
        "CUDAGraph": SimpleNamespace(replay=lambda: None),
    } | dict.fromkeys(["set_device", "empty_cache", "set_rng_state_all", "manual_seed_all"])
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.cuda.graph = lambda *_, **__: meanwhile(is_capturing=True)
    torch.accelerator.current_accelerator = torch._C._cuda_clearCublasWorkspaces = lambda *_, **__: None
    torch.Generator = Generator
    torch.cudnn_convolution_relu = lambda *arguments: torch.conv2d(*arguments).relu()
    # A checkpoint then names the card, as a real one does.
    torch.serialization.register_package(0, lambda one: "cuda:0" if hasattr(one, "on_card") else None, lambda *_: None)

    # These two are written in C++, which sees the real device.
    group, differentiate = torch.optim.Optimizer._group_tensors_by_device_and_dtype, torch.autograd._engine_run_backward

    def grouped(lists, *args, **kwargs):
        device = CARD if on_card(lists[0][0]) else HOST
        return {(device, dtype): members for (_, dtype), members in group(lists, *args, **kwargs).items()}

    def differentiated(outputs, *args, **kwargs):
        with meanwhile(is_inside=on_card(outputs[0])):
            return differentiate(outputs, *args, **kwargs)

    torch.optim.Optimizer._group_tensors_by_device_and_dtype = staticmethod(grouped)
    torch.autograd._engine_run_backward = differentiated
    Calls().__enter__()
    Kernels().__enter__()
