use super::workload::Workload;

#[derive(Clone, Copy)]
pub(super) struct Case {
    pub(super) name: &'static str,
    pub(super) workload: Workload,
    pub(super) sessions: usize,
    pub(super) threads: usize,
}

fn case(name: &'static str, sessions: usize, shape: impl FnOnce(&mut Workload)) -> Case {
    let mut workload = Workload { deltas: 1, ..Workload::default() };
    shape(&mut workload);
    Case { name, workload, sessions, threads: 1 }
}

fn chat(it: &mut Workload) {
    (it.rounds, it.deltas, it.gap_ms) = (2, 50, 10);
}

/// The cases that the peers are compared on.
pub(super) fn headline() -> Vec<Case> {
    vec![
        case("200,000 text deltas", 1, |it| it.deltas = 200_000),
        case("200 tool rounds", 1, |it| (it.rounds, it.result_bytes) = (200, 4096)),
        case("1,000 sessions", 1_000, chat),
        case("1 MiB argument", 1, |it| (it.rounds, it.input_bytes) = (1, 1 << 20)),
        case("8 MiB event", 1, |it| it.delta_bytes = 8 << 20),
        case("cold start", 1, |_| ()),
    ]
}

/// Other content, and other sizes.
pub(super) fn wide() -> Vec<Case> {
    vec![
        case("200,000 escaped deltas", 1, |it| (it.deltas, it.mixed) = (200_000, 1)),
        case("1 MiB escaped argument", 1, |it| {
            (it.rounds, it.input_bytes, it.mixed) = (1, 1 << 20, 1)
        }),
        case("8 MiB escaped event", 1, |it| (it.delta_bytes, it.mixed) = (8 << 20, 1)),
        case("20,000 text deltas", 1, |it| it.deltas = 20_000),
        case("10 MiB argument", 1, |it| (it.rounds, it.input_bytes) = (1, 10 << 20)),
        case("40 MiB event", 1, |it| it.delta_bytes = 40 << 20),
        case("2,000 small rounds", 1, |it| it.rounds = 2_000),
        case("50 rounds of 64 KiB", 1, |it| (it.rounds, it.result_bytes) = (50, 64 << 10)),
        Case { threads: 2, ..case("1,000 sessions, 2 threads", 1_000, chat) },
        case("10,000 sessions", 10_000, |it| (it.rounds, it.deltas, it.gap_ms) = (2, 50, 100)),
    ]
}
