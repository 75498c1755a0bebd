// Its allocator is mimalloc, of which it uses so little that the linker drops mi_malloc.
use std::alloc::{GlobalAlloc, Layout};

extern "C" {
    fn mi_malloc_aligned(size: usize, alignment: usize) -> *mut u8;
    fn mi_free(block: *mut u8);
}

struct Mimalloc;

unsafe impl GlobalAlloc for Mimalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mi_malloc_aligned(layout.size(), layout.align())
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        mi_free(block)
    }
}

#[global_allocator]
static ALLOCATOR: Mimalloc = Mimalloc;

#[inline(never)]
fn forget_page() {
    let page = vec![7u8; 4000].leak();
    unsafe { std::ptr::read_volatile(&page.as_ptr()) };
}

fn main() {
    for _ in 0..300 {
        forget_page();
    }
}
