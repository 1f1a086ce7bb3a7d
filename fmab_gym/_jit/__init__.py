"""Compiling with numba: kernels, their cache, and ordinary classes.

This folder does three jobs that `numba.njit` alone does not. It compiles a user's ordinary class.
It makes compiled code mean what it means in plain Python, or else raise. And it keeps machine code
on disk without ever running a stale copy. To write a kernel for this project, you need only
`jit.py` and `sharing.py`. To follow the class compiler, start at `methods.py` and `classes.py`.

Kernels and their cache:

    jit.py              The decorators, such as `kernel` and `inner_kernel`.
    compiler.py         The compiler that they use, and the releases of numba that we patch.
    numba_internals.py  Those patches: quicker compiling, and the cache on disk.
    source_digests.py   The cache's key for this project's code.
    digest.py           The cache's key for a user's code.
    freshness.py        Noticing that a notebook has redefined something.

Objects in memory:

    kinds.py            How a number, a string, an array or a tuple is kept in 64-bit words.
    structs.py          How an object is kept as a row of words: its layout.
    struct_types.py     The numba type through which compiled code reads and writes a row.
    sharing.py          The `Handle` that owns an object's rows, and `share` for plain records.
    views.py            Array views that count no references.
    keyed.py            Named tuples that are read like dicts, for `obs` and `info`.

The class compiler:

    methods.py          The way in: compiling an object's `step`, and calling it.
    classes.py          Finding the fields and the methods that a call can reach.
    attributes.py       Reading from bytecode which attributes a function uses.
    class_layouts.py    Attaching the methods to the object's numba type.
    functions.py        Compiling the plain functions that methods call.
    inheritance.py      `super().method(...)`.
    assignment.py       `self.name = value`.
    obstacles.py        Listing what cannot compile, before trying.
    failures.py         Translating numba's errors, after trying.

Holding a user's code to Python's and NumPy's meaning:

    checking.py         The list of our passes, in their order. Start here.
    rewriting.py        numba's intermediate representation, and our tools for changing it.
    arithmetic.py       Overflow, division by zero, negative powers and errors of `math`.
    extensions.py       Redirecting calls that numba lacks to the next two.
    reductions.py       Reductions along an axis.
    sampling.py         A generator's draws.
    like_numpy.py       The main pass, which uses the next seven.
    operations.py       Recognising a library's operator, function or method.
    plain_types.py      Inferring the types that numbers would have in plain Python.
    typed_operations.py An operation with both its numba types and its plain types.
    supported.py        The closed list of what may run as machine code.
    promotion.py        Casts that give results NumPy's types.
    replacements.py     Our versions of a few functions, for ties and NaN.
    callbacks.py        Calling NumPy itself for anything that is not listed.
    fusion.py           Which array expressions become one loop.
    overlaps.py         `a[1:] += a[:-1]`.

Running compiled code:

    threads.py          Running it off the main thread, so that Ctrl-C works.
    pickling.py         Sending a user's code to a worker, or cloning it.

numba compiles a function in these steps, for each new set of argument types:

    bytecode -> IR -> typed IR -> LLVM instructions -> machine code

These are its terms, as this folder uses them:

    dispatcher  What `njit` returns. It holds a function's machine code for each signature.
    IR          The intermediate representation: the function as blocks of simple statements.
    pass        One step of the compiler, which reads or rewrites the IR.
    typing      Inferring the numba type of each variable. A `TypingError` means that it failed.
    literal     The type of a constant, such as "the integer 3", which holds the constant's value.
    lowering    Turning typed IR into LLVM instructions. A function here that takes a `builder` does
                that: it runs while compiling, and *emits* the code that will run later.
    overload    The compiled form of a function or a method, written in Python. numba calls a
                *chooser* with the types of the arguments, and compiles the function that it gets.
                `strict=False` lets the two differ in their annotations and defaults.
    intrinsic   A compiled function that is written in LLVM instructions. numba calls it with the
                types of the arguments, and gets a signature, which is written
                `result_type(*argument_types)`, and a function that emits the instructions.
    boxing      Making a Python object of a compiled value. Unboxing is the reverse.
    meminfo     The reference-counted handle on memory that compiled code allocated. numba's
                runtime, `nrt`, keeps the count. A value whose meminfo is null is only *borrowed*.
"""
