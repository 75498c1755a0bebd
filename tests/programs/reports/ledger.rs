// Keeps hash tables of many sizes, and loses blocks at one line, or with an argument at three.
use std::collections::HashMap;

static mut TABLES: Vec<HashMap<u32, String>> = Vec::new();

fn lose<T>(value: T) {
    let pointer = Box::into_raw(Box::new(value));
    unsafe { std::ptr::read_volatile(&pointer) };
}

#[inline(never)]
fn known() {
    for i in 0..std::env::args().count() + 8 {
        std::mem::forget(format!("{:>60}", i));
    }
}

#[inline(never)]
fn brand_new() {
    for i in 0..100 {
        let table: HashMap<u32, u32> = (0..i + 1).map(|key| (key, key)).collect();
        lose(table);
    }
}

fn main() {
    for size in [1, 3, 5, 12, 100, 1000] {
        let table = (0..size).map(|i| (i, format!("name {}", i))).collect();
        unsafe { (*std::ptr::addr_of_mut!(TABLES)).push(table) };
    }
    known();
    if std::env::args().count() > 1 {
        brand_new();
    }
}
