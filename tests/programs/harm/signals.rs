// Rust gives each thread an alternate stack. A handler on it maps memory while the thread allocates.
use std::io::Read;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[repr(C)]
struct Action {
    handler: extern "C" fn(i32),
    mask: [u64; 16],
    flags: i32,
    restorer: usize,
}

extern "C" {
    fn sigaction(signal: i32, action: *const Action, old: *mut Action) -> i32;
    fn pthread_kill(thread: std::os::unix::thread::RawPthread, signal: i32) -> i32;
    fn mmap(at: usize, size: usize, access: i32, flags: i32, fd: i32, offset: i64) -> usize;
    fn munmap(at: usize, size: usize) -> i32;
}

const SIGUSR1: i32 = 10;
const SA_ONSTACK: i32 = 0x0800_0000;
const PRIVATE_ANONYMOUS: i32 = 0x22;

static HANDLED: AtomicUsize = AtomicUsize::new(0);
static STARTED: AtomicBool = AtomicBool::new(false);
static DONE: AtomicBool = AtomicBool::new(false);

extern "C" fn on_signal(_: i32) {
    unsafe { munmap(mmap(0, 4096, 1, PRIVATE_ANONYMOUS, -1, 0), 4096) };
    HANDLED.fetch_add(1, SeqCst);
}

fn step() {
    println!("step");
    let _ = std::io::stdin().read(&mut [0]);
}

fn pause() {
    std::thread::sleep(std::time::Duration::from_micros(100));
}

fn main() {
    let action = Action { handler: on_signal, mask: [0; 16], flags: SA_ONSTACK, restorer: 0 };
    unsafe { sigaction(SIGUSR1, &action, std::ptr::null_mut()) };
    step();
    let worker = std::thread::spawn(|| {
        let mut intact = true;
        while !DONE.load(SeqCst) {
            let words: Vec<String> = (0..20).map(|number| number.to_string()).collect();
            intact &= words.concat().len() == 30;
            STARTED.store(true, SeqCst);
        }
        intact
    });
    while !STARTED.load(SeqCst) {
        pause();
    }
    for sent in 0..300 {
        unsafe { pthread_kill(worker.as_pthread_t(), SIGUSR1) };
        while HANDLED.load(SeqCst) == sent {
            pause();
        }
    }
    DONE.store(true, SeqCst);
    println!("intact: {}, signals: {}", worker.join().unwrap(), HANDLED.load(SeqCst));
    step();
}
