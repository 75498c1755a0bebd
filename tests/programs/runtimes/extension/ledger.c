// A C extension for any CPython from 3.10 on.
#define Py_LIMITED_API 0x030a0000
#include <Python.h>
#include <stdlib.h>

static PyObject* post_entry(PyObject* module, PyObject* keeps) {
  char* volatile entry = calloc(1, 3000);  // @entry
  if (!PyObject_IsTrue(keeps)) free(entry);
  entry = NULL;
  return Py_BuildValue("");
}

static PyObject* count_twice(PyObject* module, PyObject* object) {
  Py_IncRef(object);
  return Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"post", post_entry, METH_O}, {"count_twice", count_twice, METH_O}, {}};
static PyModuleDef ledger = {PyModuleDef_HEAD_INIT, "ledger", NULL, -1, methods};

PyObject* PyInit_ledger(void) { return PyModule_Create(&ledger); }
