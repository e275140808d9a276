fn main() -> std::process::ExitCode {
    ptykeep_drill::main()
}
