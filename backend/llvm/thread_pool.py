"""The thread pool. It is native code, so that a built library carries it too."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from typing import Any

from tvmscript.backend.llvm import target

# The caller works too, and tasks go to whoever asks first, so a worker that wakes late delays nothing. A launch that
# finds the pool busy runs its tasks itself. A forked child has no workers, sees so from its id, and starts some.
SOURCE = """
declare i32 @getpid()
declare i64 @sysconf(i32)
declare ptr @getenv(ptr)
declare i32 @atoi(ptr)
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

@pool.setting = private constant [22 x i8] c"TVMSCRIPT_NUM_THREADS\\00"
@pool.mutex = internal global [128 x i8] zeroinitializer, align 64
@pool.wake = internal global [128 x i8] zeroinitializer, align 64
@pool.holder = internal global i32 0
@pool.process = internal global i32 0
@pool.threads = internal global i32 0
@pool.task = internal global ptr null
@pool.closure = internal global ptr null
@pool.environment = internal global {ptr, i32} zeroinitializer
@pool.unclaimed = internal global i32 0, align 64
@pool.unfinished = internal global i32 0, align 64
@pool.status = internal global i32 0

define internal void @pool.drain() {
start:
  br label %look
look:
  %left = load atomic i32, ptr @pool.unclaimed seq_cst, align 4
  %none = icmp eq i32 %left, 0
  br i1 %none, label %done, label %claim
claim:
  %fewer = sub i32 %left, 1
  %exchange = cmpxchg ptr @pool.unclaimed, i32 %left, i32 %fewer seq_cst seq_cst
  %won = extractvalue {i32, i1} %exchange, 1
  br i1 %won, label %run, label %look
run:
  %task = load ptr, ptr @pool.task
  %closure = load ptr, ptr @pool.closure
  %count = load i32, ptr getelementptr ({ptr, i32}, ptr @pool.environment, i32 0, i32 1)
  %number = sub i32 %count, %left
  %status = call i32 %task(i32 %number, ptr @pool.environment, ptr %closure)
  atomicrmw or ptr @pool.status, i32 %status seq_cst
  atomicrmw sub ptr @pool.unfinished, i32 1 seq_cst
  br label %look
done:
  ret void
}

define internal ptr @pool.work(ptr %unused) {
start:
  br label %poll
poll:
  %polls = phi i32 [0, %start], [0, %run], [%more, %idle]
  %left = load atomic i32, ptr @pool.unclaimed seq_cst, align 4
  %none = icmp eq i32 %left, 0
  br i1 %none, label %idle, label %run
idle:
  call i32 @sched_yield()
  %more = add i32 %polls, 1
  %patient = icmp ult i32 %more, 400
  br i1 %patient, label %poll, label %lock
lock:
  call i32 @pthread_mutex_lock(ptr @pool.mutex)
  %still = load atomic i32, ptr @pool.unclaimed seq_cst, align 4
  %quiet = icmp eq i32 %still, 0
  br i1 %quiet, label %sleep, label %unlock
sleep:
  call i32 @pthread_cond_wait(ptr @pool.wake, ptr @pool.mutex)
  br label %unlock
unlock:
  call i32 @pthread_mutex_unlock(ptr @pool.mutex)
  br label %run
run:
  call void @pool.drain()
  br label %poll
}

define internal void @pool.start() {
start:
  %thread = alloca i64
  call i32 @pthread_mutex_init(ptr @pool.mutex, ptr null)
  call i32 @pthread_cond_init(ptr @pool.wake, ptr null)
  store i32 0, ptr @pool.unclaimed
  %processors = PROCESSORS
  %available = trunc i64 %processors to i32
  %text = call ptr @getenv(ptr @pool.setting)
  %unset = icmp eq ptr %text, null
  %digits = select i1 %unset, ptr @pool.setting, ptr %text
  %asked = call i32 @atoi(ptr %digits)
  %below = sub i32 %asked, 1
  %sensible = icmp ult i32 %below, 1024
  %threads = select i1 %sensible, i32 %asked, i32 %available
  store i32 %threads, ptr @pool.threads
  br label %test
test:
  %started = phi i32 [1, %start], [%next, %create]
  %enough = icmp sge i32 %started, %threads
  br i1 %enough, label %done, label %create
create:
  call i32 @pthread_create(ptr %thread, ptr null, ptr @pool.work, ptr null)
  %next = add i32 %started, 1
  br label %test
done:
  ret void
}

define i32 @tvmscript_pool_launch(ptr %task, ptr %closure, i32 %wanted) {
start:
  %single = alloca {ptr, i32}
  %me = call i32 @getpid()
  %holder = atomicrmw xchg ptr @pool.holder, i32 %me seq_cst
  %busy = icmp eq i32 %holder, %me
  br i1 %busy, label %alone, label %held
alone:
  store {ptr, i32} {ptr null, i32 1}, ptr %single
  %own = call i32 %task(i32 0, ptr %single, ptr %closure)
  ret i32 %own
held:
  %process = load i32, ptr @pool.process
  %running = icmp eq i32 %process, %me
  br i1 %running, label %post, label %begin
begin:
  call void @pool.start()
  store i32 %me, ptr @pool.process
  br label %post
post:
  %threads = load i32, ptr @pool.threads
  %most = mul i32 %threads, 8
  %many = icmp sgt i32 %wanted, %most
  %count = select i1 %many, i32 %most, i32 %wanted
  store ptr %task, ptr @pool.task
  store ptr %closure, ptr @pool.closure
  store i32 %count, ptr getelementptr ({ptr, i32}, ptr @pool.environment, i32 0, i32 1)
  store i32 0, ptr @pool.status
  store i32 %count, ptr @pool.unfinished
  call i32 @pthread_mutex_lock(ptr @pool.mutex)
  store atomic i32 %count, ptr @pool.unclaimed seq_cst, align 4
  call i32 @pthread_mutex_unlock(ptr @pool.mutex)
  call i32 @pthread_cond_broadcast(ptr @pool.wake)
  call void @pool.drain()
  br label %wait
wait:
  %unfinished = load atomic i32, ptr @pool.unfinished seq_cst, align 4
  %finished = icmp eq i32 %unfinished, 0
  br i1 %finished, label %done, label %pause
pause:
  call i32 @sched_yield()
  br label %wait
done:
  %status = load i32, ptr @pool.status
  store atomic i32 0, ptr @pool.holder seq_cst, align 4
  ret i32 %status
}
"""
ENTRY = "tvmscript_pool_launch"
_Launch = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32)


def library_source(variable: str) -> str:
    """The pool for a library, whose kernels find it through `variable`."""
    source = SOURCE.replace("PROCESSORS", f"call i64 @sysconf(i32 {os.sysconf_names['SC_NPROCESSORS_ONLN']})")
    return source.replace("define i32", "define hidden i32") + f"@{variable} = hidden constant ptr @{ENTRY}\n"


@cache
def _loaded() -> Any:
    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    code = target.load(
        SOURCE.replace("PROCESSORS", f"add i64 0, {processors}"), target.Effort(optimizes=False), [ENTRY]
    )
    # Workers run this code until the process ends, so not even the interpreter's shutdown may free it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code


def _first_launch(task: int, closure: int, count: int) -> int:
    launcher.value = _loaded()[ENTRY]
    return int(_Launch(launcher.value)(task, closure, count))


_FIRST_LAUNCH = _Launch(_first_launch)
launcher = ctypes.cast(_FIRST_LAUNCH, ctypes.c_void_p)
"""Where kernels in this process find the launch function. The pool is compiled when a loop first needs it."""
