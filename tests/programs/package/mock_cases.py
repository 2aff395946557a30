"""Which stream and which GPU a launch goes to. Needs the mock driver."""

import ctypes
import sys
import types
import unittest
from unittest import mock

import numpy as np
import tilejit

DRIVER = ctypes.CDLL("libcuda.so.1")
DRIVER.mock_log.restype = ctypes.c_char_p
DRIVER.mock_last_stream.restype = ctypes.c_void_p
PYTHON = ctypes.pythonapi
PYTHON.PyCapsule_GetPointer.restype = ctypes.c_void_p
PYTHON.PyCapsule_New.restype = ctypes.py_object
NAME, USED, TABLE = b"dltensor_versioned", b"used_dltensor_versioned", b"dlpack_exchange_api"
CUDA, DEVICE_OFFSET = 2, 40  # in a DLManagedTensorVersioned


def new_stream(gpu):
    context, stream = ctypes.c_void_p(), ctypes.c_void_p()
    DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu)
    DRIVER.cuCtxPushCurrent_v2(context)
    DRIVER.cuStreamCreate(ctypes.byref(stream), 0)
    DRIVER.cuCtxPopCurrent_v2(ctypes.byref(context))
    return stream.value


def pointer_in(capsule):
    return PYTHON.PyCapsule_GetPointer(ctypes.py_object(capsule), NAME)


class OnGpu:
    """NumPy's memory, said to be on a GPU."""

    def __init__(self, gpu):
        self.array, self.gpu, self.stream = np.ones((4, 8), np.float32), gpu, None

    def __dlpack_device__(self):
        return CUDA, self.gpu

    def __dlpack__(self, max_version, stream):
        self.stream = stream
        capsule = self.array.__dlpack__(max_version=max_version)
        (ctypes.c_int32 * 2).from_address(pointer_in(capsule) + DEVICE_OFFSET)[:] = CUDA, self.gpu
        return capsule


STREAM = new_stream(1)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))
def export(tensor, out):
    capsule = OnGpu.__dlpack__(tensor, (1, 1), "through the table")
    out[0] = pointer_in(capsule)
    return PYTHON.PyCapsule_SetName(ctypes.py_object(capsule), USED)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
def current_stream(device_type, gpu, out):
    out[0] = STREAM if (device_type, gpu) == (CUDA, 1) else None
    return 0


class WithTable(OnGpu):
    table = (ctypes.c_void_p * 7)(
        1,
        None,
        None,
        ctypes.cast(export, ctypes.c_void_p),
        None,
        None,
        ctypes.cast(current_stream, ctypes.c_void_p),
    )
    __dlpack_c_exchange_api__ = PYTHON.PyCapsule_New(table, TABLE, None)


class Streams(unittest.TestCase):
    def launch(self, x, out):
        DRIVER.mock_log()
        tilejit.kernels.softmax(x, out)
        launch = DRIVER.mock_log().splitlines()[-1].split(b":")[0]
        return launch, DRIVER.mock_last_stream(), x.stream, out.stream

    def test_the_table_gives_the_tensor_and_the_stream(self):
        self.assertEqual(
            self.launch(WithTable(1), WithTable(1)),
            (b"launch on 1", STREAM, *["through the table"] * 2),
        )

    def test_other_producers_are_told_the_stream(self):
        self.assertEqual(self.launch(OnGpu(0), OnGpu(0)), (b"launch on 0", None, 1, 1))
        self.assertEqual(self.launch(WithTable(1), OnGpu(1))[1::2], (STREAM, STREAM))
        current = mock.Mock(current_stream=lambda gpu: types.SimpleNamespace(cuda_stream=STREAM))
        with mock.patch.dict(sys.modules, torch=types.SimpleNamespace(Tensor=OnGpu, cuda=current)):
            self.assertEqual(self.launch(OnGpu(1), OnGpu(1)), (b"launch on 1", *[STREAM] * 3))

    def test_tensors_on_two_devices_are_refused(self):
        for other in (WithTable(0), np.ones((4, 8), np.float32)):
            with self.assertRaisesRegex(tilejit.Error, "but the stream is on Mock"):
                tilejit.kernels.softmax(WithTable(1), other)


if __name__ == "__main__":
    unittest.main()
