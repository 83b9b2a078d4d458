"""Runs cells for the host, which speaks lines of JSON on the socket that is standard input."""

import sys

# `-c` puts the current folder first, where a project's own `json.py` would replace the one that is needed here.
script_path, sys.path = sys.path, [folder for folder in sys.path if folder]

import ast, asyncio, base64, builtins, concurrent.futures, inspect, itertools, json, linecache
import os, queue, resource, threading, traceback, types

sys.path = script_path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_SAVED_IMAGES = 8
MAX_TRACEBACK = 16_000

orders, to_host = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(0), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.environ.setdefault("MPLBACKEND", "Agg")
driver_pid, first_folder = os.getpid(), os.getcwd()
sending = threading.Lock()
cells = queue.SimpleQueue()
calls = {}
call_ids = itertools.count()
# The image files that Python has opened for writing in this cell, in order, and those that the cell has shown.
saved, shown = {}, set()


def send(**message):
    line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
    with sending:
        to_host.write(line)
        to_host.flush()


def listen():
    for line in orders:
        order = json.loads(line)
        if order.pop("type") == "run":
            cells.put(order)
            continue
        call = calls.pop(order.pop("id"), None)
        if call and call.set_running_or_notify_cancel():
            call.set_result(order)
    os._exit(0)


class ToolError(Exception):
    """A call failed or was denied."""


class Tool:
    def __init__(self, name):
        self.name = name

    async def raw(self, fields=(), /, **more):
        text = json.dumps(dict(fields, **more), allow_nan=False, ensure_ascii=False)
        number = next(call_ids)
        call = calls[number] = concurrent.futures.Future()
        send(type="call", id=number, name=self.name, input=text)
        return await asyncio.wrap_future(call)

    async def __call__(self, fields=(), /, **more):
        result = await self.raw(fields, **more)
        if result["is_error"]:
            raise ToolError(f"{self.name}: {result['text']}")
        return result["text"]


class Tools:
    """Passes any name on, so that the kernel alone decides what a script can call."""

    def __getitem__(self, name):
        return Tool(str(name))

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Tool(name)


def image(source):
    """Shows an image, given as a path or as its bytes."""
    if not isinstance(source, (bytes, bytearray, memoryview)):
        shown.add(os.path.abspath(os.fsdecode(source)))
        with open(source, "rb") as file:
            source = file.read()
    send(type="image", data=base64.b64encode(source).decode())


def note_saved_image(event, arguments):
    if event == "open" and not isinstance(arguments[0], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = os.fsdecode(arguments[0])
        if path.lower().endswith(IMAGE_SUFFIXES):
            saved[os.path.abspath(path)] = None


def images_in_first_folder():
    """Finds what a subprocess or a C library saves in the first folder, which no audit hook sees."""
    try:
        files = [file for file in os.scandir(first_folder) if file.name.lower().endswith(IMAGE_SUFFIXES)]
        return {(file.path, file.stat(follow_symlinks=False).st_mtime_ns) for file in files}
    except OSError:
        return set()


def show_saved_images(before):
    saved.update((path, None) for path, _ in sorted(images_in_first_folder() - before))
    paths = [path for path in list(saved) if path not in shown and os.path.isfile(path) and os.path.getsize(path)]
    saved.clear()
    for path in paths[:MAX_SAVED_IMAGES]:
        image(path)
    if len(paths) > MAX_SAVED_IMAGES:
        print(f"[{len(paths) - MAX_SAVED_IMAGES} more images were saved and not shown.]")


def evaluate(tree, name, mode):
    code = compile(tree, name, mode, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    value = eval(code, main.__dict__)
    # Only a script that awaits runs in the loop, so that any other can call `asyncio.run`.
    if code.co_flags & inspect.CO_COROUTINE:
        asyncio.set_event_loop(loop)
        return loop.run_until_complete(value)
    return value


def run(code, name):
    linecache.cache[name] = (len(code), None, [line + "\n" for line in code.split("\n")], name)
    tree = compile(code, name, "exec", flags=ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    evaluate(tree, name, "exec")
    value = evaluate(ast.Expression(last.value), name, "eval") if last else None
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("the last expression is a coroutine; put `await` before it")
    if value is not None:
        print(repr(value))


def explain(error):
    """The traceback from the script's first frame on, without the driver's."""
    summary = traceback.TracebackException.from_exception(error)
    frames = itertools.dropwhile(lambda frame: not frame.filename.startswith("<cell"), summary.stack)
    summary.stack[:] = [frame for frame in frames if frame.filename != "<string>"]
    text = "".join(summary.format()).rstrip()
    half = MAX_TRACEBACK // 2
    return text if len(text) <= MAX_TRACEBACK else f"{text[:half]}\n[...]\n{text[-half:]}"


def attempt(step, *arguments):
    try:
        step(*arguments)
    except SystemExit as error:
        return explain(error) if error.code else None
    except BaseException as error:
        return explain(error)


def cancel_unfinished_work():
    """The host drops a cell's calls when it ends, so nothing may go on waiting for one."""
    tasks = asyncio.all_tasks(loop)
    for work in [*tasks, *calls.values()]:
        work.cancel()
    calls.clear()
    if tasks:
        loop.run_until_complete(asyncio.wait(tasks))


# Scripts get a `__main__` of their own, in which `pickle` can find their functions.
driver, main = sys.modules["__main__"], types.ModuleType("__main__")
sys.modules["__main__"] = main
vars(builtins).update(tools=Tools(), image=image, ToolError=ToolError)
main.asyncio, main.json = asyncio, json
loop = asyncio.new_event_loop()
sys.addaudithook(note_saved_image)
threading.Thread(target=listen, daemon=True).start()

for number in itertools.count(1):
    cell = cells.get()
    most = resource.getrlimit(resource.RLIMIT_STACK)[1]
    stack = cell["stack"] if most == resource.RLIM_INFINITY else min(cell["stack"], most)
    resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
    images = images_in_first_folder()
    shown.clear()
    failure = attempt(run, cell["code"], f"<cell {number}>")
    if os.getpid() != driver_pid:
        os._exit(0)
    failures = [failure, attempt(cancel_unfinished_work), attempt(show_saved_images, images)]
    send(type="done", error=next(filter(None, failures), None))
