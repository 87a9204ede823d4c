/// With glibc's, a sixth of a burst's CPU went to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    syncer::commands::run()
}
