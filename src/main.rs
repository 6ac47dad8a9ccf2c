fn main() -> std::process::ExitCode {
    nfd_operator::cli::main(std::env::args_os())
}
