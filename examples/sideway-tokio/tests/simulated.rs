use rdmasim::{Faults, Sim};
use sideway_tokio::{RECORD_BYTES, Result, Stored, collect, store};

fn on_tokio<T: Send + 'static>(
    task: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(3).enable_io().build()?;
    runtime.block_on(runtime.spawn(task))?
}

fn cluster(sim: &mut Sim, when: Stored) {
    sim.host("store", || {
        let mut records = on_tokio(collect("0.0.0.0:7471", 2)).unwrap();
        records.sort();
        assert!(records == [[1; RECORD_BYTES], [2; RECORD_BYTES]], "a record is incomplete");
    });
    sim.host("clients", || {
        on_tokio(async move {
            let tasks =
                [1, 2].map(|byte| tokio::spawn(store("store:7471", [byte; RECORD_BYTES], when)));
            for task in tasks {
                task.await??;
            }
            Ok(())
        })
    });
}

#[rdmasim::test(seeds = 1)]
fn an_ideal_fabric_hides_the_bug(sim: &mut Sim) {
    cluster(sim.faults(Faults::None), Stored::OnCompletion);
}

#[rdmasim::test]
fn the_bug_is_found(sim: &mut Sim) {
    cluster(sim, Stored::OnCompletion);
    sim.expect_message("a record is incomplete").expect_message("not yet placed");
}

#[rdmasim::test]
fn the_fix_passes(sim: &mut Sim) {
    cluster(sim, Stored::AfterReadBack);
}
