#[inline(never)]
fn make_table() -> Vec<u64> {
    std::hint::black_box(vec![1; 1 << 20])
}

fn main() {
    println!("{}", make_table().len());
}
