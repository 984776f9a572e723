// A Python extension that throws through C++ frames, and calls back into Python between them.
#include <Python.h>

#include <stdexcept>
#include <string>

namespace {

long cleanups;

struct Guard {
    ~Guard() { cleanups++; }
};

struct PythonError {};

__attribute__((noinline)) long descend(PyObject *callback, long depth)
{
    Guard guard;
    if (depth > 0)
        return descend(callback, depth - 1) + 1;
    PyObject *result = PyObject_CallNoArgs(callback);
    if (!result)
        throw PythonError();
    std::string text = PyUnicode_AsUTF8(result);
    Py_DECREF(result);
    return std::stol(text);
}

PyObject *parse(PyObject *, PyObject *arguments)
{
    PyObject *callback;
    long depth;
    if (!PyArg_ParseTuple(arguments, "Ol", &callback, &depth))
        return nullptr;
    try {
        return PyLong_FromLong(descend(callback, depth));
    } catch (const std::logic_error &error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    } catch (PythonError) {
    }
    return nullptr;
}

PyObject *count_cleanups(PyObject *, PyObject *)
{
    return PyLong_FromLong(cleanups);
}

PyMethodDef methods[] = {
    { "parse", parse, METH_VARARGS, nullptr },
    { "cleanups", count_cleanups, METH_NOARGS, nullptr },
    {},
};

PyModuleDef module = {
    PyModuleDef_HEAD_INIT, "extension", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr,
};

} // namespace

PyMODINIT_FUNC PyInit_extension()
{
    return PyModule_Create(&module);
}
