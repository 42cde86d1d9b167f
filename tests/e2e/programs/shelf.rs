// Keeps a buffer of one mebibyte, and a box of two.
mod shelf {
    pub struct Shelf<T>(pub Vec<T>);

    impl<T> Shelf<T> {
        #[inline(never)]
        pub fn fill(count: usize) -> Self {
            Shelf(Vec::with_capacity(count))
        }
    }

    #[inline(never)]
    pub fn boxed() -> Box<[u8; 2 << 20]> {
        Box::new([1; 2 << 20])
    }
}

fn main() {
    let (shelf, boxed) = (shelf::Shelf::<u64>::fill(1 << 17), shelf::boxed());
    println!("{:p} {:p}", shelf.0.as_ptr(), boxed);
    std::mem::forget((shelf, boxed));
}
