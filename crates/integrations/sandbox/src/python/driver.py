"""Runs cells for the host, which speaks lines of JSON on the socket that is standard input."""

import sys

# `-c` puts the current folder first, where a project's own `json.py` would replace the one that is needed here.
script_path, sys.path = sys.path, [folder for folder in sys.path if folder]

import ast, asyncio, base64, builtins, concurrent.futures, contextlib, gc, inspect, io, itertools, json, linecache
import os, queue, resource, threading, traceback, types

# The later default, a fork server, needs a Unix socket, and could not find a cell's functions.
if sys.version_info >= (3, 14):
    import multiprocessing

    multiprocessing.set_start_method("fork")

sys.path = script_path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_SAVED_IMAGES = 8
MAX_TRACEBACK = 16_000
CANCEL_SECONDS = 1
# The name under which a script leaves its last expression's value. No script can spell it.
VALUE = "<value>"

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
# What is left of the cell's limit on images.
media_room = 0


def send(**message):
    if os.getpid() != driver_pid:
        raise RuntimeError("`tools` and `image` work only in the cell's own process; use threads or asyncio")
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


def path_as_text(value):
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"a tool's input must be JSON, and {type(value).__name__} is not")


class Tool:
    def __init__(self, name):
        self.name = name

    async def raw(self, fields={}, /, **more):
        if not isinstance(fields, dict):
            raise TypeError(f"name each field, as in `tools.{self.name}(field=value)`")
        text = json.dumps({**fields, **more}, allow_nan=False, ensure_ascii=False, default=path_as_text)
        number = next(call_ids)
        call = calls[number] = concurrent.futures.Future()
        send(type="call", id=number, name=self.name, input=text)
        try:
            return await asyncio.wrap_future(call)
        finally:
            if calls.pop(number, None):
                send(type="cancel", id=number)

    async def __call__(self, fields={}, /, **more):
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
    global media_room
    if not isinstance(source, (bytes, bytearray, memoryview)):
        shown.add(os.path.abspath(os.fsdecode(source)))
        with open(source, "rb") as file:
            source = file.read()
    media_room -= media_size(len(source))
    send(type="image", data=base64.b64encode(source).decode())


def media_size(length):
    """What the host counts for an image of so many bytes, at most: its base64 and its media type."""
    return (length + 2) // 3 * 4 + len("image/jpeg")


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
        if media_size(os.path.getsize(path)) <= media_room:
            image(path)
    if left_out := len(set(paths) - shown):
        print(f"[Saved images that were too many or too large to show: {left_out}.]", flush=True)


def evaluate(tree, name):
    global loop
    loop = asyncio.new_event_loop() if loop.is_closed() else loop
    code = compile(tree, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    asyncio.set_event_loop(loop)
    script = eval(code, main.__dict__)
    # Only a script that awaits runs in the loop, so that any other can call `asyncio.run`.
    if code.co_flags & inspect.CO_COROUTINE:
        loop.run_until_complete(script)


def run(code, name):
    linecache.cache[name] = (len(code), None, [line + "\n" for line in code.split("\n")], name)
    tree = compile(code, name, "exec", flags=ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = ast.copy_location(ast.Assign([ast.Name(VALUE, ast.Store())], last.value), last)
    evaluate(ast.fix_missing_locations(tree), name)
    value = vars(main).pop(VALUE, None)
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
        if os.getpid() != driver_pid and isinstance(error.code, int):
            os._exit(error.code)
        return explain(error) if error.code else None
    except BaseException as error:
        return explain(error)


def cancel_unfinished_work():
    """The host drops a cell's calls when it ends, so nothing may go on waiting for one."""
    tasks = asyncio.all_tasks(loop)
    for work in [*tasks, *calls.values()]:
        work.cancel()
    calls.clear()
    if tasks and not loop.is_closed():
        loop.run_until_complete(asyncio.wait(tasks, timeout=CANCEL_SECONDS))


def count_open_files():
    return len(os.listdir("/dev/fd"))


def flush():
    """The interpreter is killed at its end, which would lose what the script wrote to a file that it left open."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError):
            stream.flush()
    if count_open_files() == own_files:
        return
    buffered = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for file in [it for it in gc.get_objects() if type(it) in buffered]:
        # It may be closed or in memory, and a pipe's flush could wait for ever.
        with contextlib.suppress(AttributeError, ValueError):
            if os.path.isfile(file.fileno()):
                file.flush()


# Scripts get a `__main__` of their own, in which `pickle` can find their functions.
driver, main = sys.modules["__main__"], types.ModuleType("__main__")
sys.modules["__main__"] = main
vars(builtins).update(tools=Tools(), image=image, ToolError=ToolError)
main.asyncio, main.json = asyncio, json
loop = asyncio.new_event_loop()
own_files = count_open_files()
sys.addaudithook(note_saved_image)
threading.Thread(target=listen, daemon=True).start()

for number in itertools.count(1):
    cell = cells.get()
    most = resource.getrlimit(resource.RLIMIT_STACK)[1]
    stack = cell["stack"] if most == resource.RLIM_INFINITY else min(cell["stack"], most)
    resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
    images = images_in_first_folder()
    shown.clear()
    media_room = cell["media"]
    failure = attempt(run, cell["code"], f"<cell {number}>")
    if os.getpid() != driver_pid:
        if failure:
            print(failure, file=sys.stderr)
        os._exit(1 if failure else 0)
    failures = [failure, attempt(cancel_unfinished_work), attempt(flush), attempt(show_saved_images, images)]
    send(type="done", error=next(filter(None, failures), None))
