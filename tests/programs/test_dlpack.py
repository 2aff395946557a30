import ctypes
import importlib.util
import unittest
import weakref

import numpy as np
from support import BUILD, ON_GPU

PROBE = ctypes.PyDLL(str(BUILD / "lib/libtilejit_dlpack_probe.so"))
NAMES = (b"dltensor", b"dltensor_versioned")
USED = {name: b"used_" + name for name in NAMES}
PYTHON = ctypes.pythonapi
PYTHON.PyCapsule_GetPointer.restype = ctypes.c_void_p
PYTHON.PyCapsule_New.restype = ctypes.py_object


class Transposed:
    """What tilejit makes of `source`, ready for a consumer's from_dlpack."""

    def __init__(self, source, name):
        options = {"max_version": (1, 1)} if name.endswith(b"versioned") else {}
        capsule = ctypes.py_object(source.__dlpack__(**options))
        function = getattr(PROBE, name.decode())
        function.restype = ctypes.c_char_p
        result, dtype = ctypes.c_void_p(), ctypes.c_char_p()
        given = ctypes.c_void_p(PYTHON.PyCapsule_GetPointer(capsule, name))
        if message := function(given, ctypes.byref(result), ctypes.byref(dtype)):
            raise ValueError(message.decode())
        PYTHON.PyCapsule_SetName(capsule, USED[name])
        self.capsule = PYTHON.PyCapsule_New(result, name, None)
        self.dtype, self.device = dtype.value.decode(), source.__dlpack_device__()

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return self.device


def hand_over(name, *arrays):
    """The error of a function that takes over these arrays, or the empty string."""
    pointers = []
    for array in arrays:
        capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 1)))
        pointers.append(ctypes.c_void_p(PYTHON.PyCapsule_GetPointer(capsule, NAMES[1])))
        PYTHON.PyCapsule_SetName(capsule, USED[NAMES[1]])
    function = getattr(PROBE, name)
    function.restype = ctypes.c_char_p
    return (function(*pointers) or b"").decode()


class DLPack(unittest.TestCase):
    def test_numpy_arrays_come_back_with_their_type_strides_and_memory(self):
        types = {
            f"{k}{8 * n}": f"{k}{n}" for k in "iuf" for n in (1, 2, 4, 8) if (k, n) != ("f", 1)
        }
        for name in NAMES:
            for ours, theirs in (types | {"bool": "?"}).items():
                x = np.arange(60).astype(theirs).reshape(6, 10)[5:0:-2, 1:]
                lent = Transposed(x, name)
                back = np.from_dlpack(lent)
                self.assertEqual((lent.dtype, back.dtype), (ours, x.dtype))
                self.assertEqual((back.ctypes.data, back.strides), (x.ctypes.data, x.T.strides))
                np.testing.assert_array_equal(back, x.T)

    def test_memory_lives_as_long_as_its_last_borrower(self):
        for name in NAMES:
            x = np.ones((2, 3))
            alive, back = weakref.ref(x), np.from_dlpack(Transposed(x, name))
            del x
            self.assertIsNotNone(alive())
            del back
            self.assertIsNone(alive())

    def test_what_cannot_be_taken_is_named_and_stays_with_its_owner(self):
        for x, reason in ((np.ones((2, 2), complex), "no type for"), (np.ones((1,) * 9), "8 axes")):
            for name in NAMES:
                with self.assertRaisesRegex(ValueError, reason):
                    Transposed(x, name)
            self.assertEqual(x.sum(), x.size)

    def test_what_is_read_only_stays_so(self):
        locked, free = np.random.rand(4, 8), np.full((4, 8), np.nan)
        before = locked.copy()
        locked.flags.writeable = False
        self.assertRegex(hand_over("copy", free, locked), "argument 1 .* is read-only")
        self.assertEqual(hand_over("copy", locked, free), "")
        np.testing.assert_array_equal([locked, free], [before, before])
        for x in (locked, free):
            back = np.from_dlpack(Transposed(x, NAMES[1]))
            self.assertEqual(back.flags.writeable, x.flags.writeable)
        self.assertIn("use to_dlpack_versioned", hand_over("lend_unversioned", locked))
        self.assertEqual(hand_over("lend_unversioned", free), "")

    @unittest.skipUnless(ON_GPU and importlib.util.find_spec("torch"), "needs a GPU and PyTorch")
    def test_pytorch_tensors_on_the_gpu(self):
        import torch

        types = {"bf16": torch.bfloat16, "f8e4m3": torch.float8_e4m3fn, "f8e5m2": torch.float8_e5m2}
        for name in NAMES:
            for ours, theirs in types.items():
                x = torch.randn(5, 7, device="cuda").to(theirs)[1:, 2:]
                lent = Transposed(x, name)
                back = torch.from_dlpack(lent)
                self.assertEqual((lent.dtype, back.dtype), (ours, theirs))
                self.assertEqual((back.data_ptr(), back.device), (x.data_ptr(), x.device))
                self.assertTrue(torch.equal(back.float(), x.float().T))
