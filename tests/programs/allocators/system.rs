// Rust's default allocator, which is the C library's.
use std::mem::forget;
use std::ptr::read_volatile;

#[repr(align(128))]
struct Aligned([u8; 384]);

fn lose<T>(value: T, start: *const u8) {
    unsafe { read_volatile(start) };
    forget(value);
}

#[inline(never)]
fn lose_vector() {
    let vector = vec![7u8; 401];
    let start = vector.as_ptr();
    lose(vector, start);
}

#[inline(never)]
fn lose_aligned() {
    let boxed = Box::new(Aligned([1; 384]));
    let start = boxed.0.as_ptr();
    lose(boxed, start);
}

#[inline(never)]
fn grow_and_drop() -> usize {
    (0..1000).map(|n| n.to_string()).collect::<Vec<_>>().concat().len()
}

fn main() {
    lose_vector();
    lose_aligned();
    println!("{}", grow_and_drop());
}
