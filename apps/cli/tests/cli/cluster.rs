//! `--cluster`. The cluster's own tests are in `apps/cluster`.

use crate::Desk;

#[cfg(not(feature = "cluster"))]
#[test]
fn a_build_without_it_names_the_feature() {
    Desk::new().run(&["--cluster", "df://127.0.0.1:1", "-c", "select 1"]).fails_with(&["feature `cluster`"]);
}

#[cfg(feature = "cluster")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn statements_run_on_executors() {
    use arcweld_cluster::{Executor, Scheduler};
    use clap::{Args, Command, FromArgMatches};

    fn parsed<T: Args + FromArgMatches>(arguments: &str) -> T {
        T::from_arg_matches(&T::augment_args(Command::new("")).get_matches_from(arguments.split(' ')))
            .unwrap()
    }
    let listeners = [(); 3].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, rows, tasks] = listeners.map(|listener| listener.local_addr().unwrap().port());
    let url = format!("df://127.0.0.1:{port}");
    let desk = Desk::with("t.csv", "K,v\na,1\nb,2\na,4\n");
    let run = |sql: &str| desk.run(&["--cluster", &url, "-c", sql]);
    run("select 1").fails_with(&["cannot reach a scheduler", &url]);

    tokio::spawn(parsed::<Scheduler>(&format!(" --port={port}")).run());
    let backend = crate::backends().next().unwrap();
    let options = format!(" --scheduler={url} --port={rows} --task-port={tasks} --backend={backend}");
    tokio::spawn(parsed::<Executor>(&options).run());
    let is_serving = || std::net::TcpStream::connect(("127.0.0.1", rows)).is_ok();
    assert!((0..1200).any(|_| is_serving() || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        false
    }));

    desk.sql("copy (select * from 't.csv') to 't.parquet'");
    let query = "select k, sum(v * 2) as s from 't.parquet' group by k order by k";
    assert_eq!(run(query).output(), "K,s\na,10\nb,4\n");
    crate::assert_has(&run(&format!("explain analyze {query}")).output(), &["compiled_rows=3"]);
    run(&format!("copy ({query}) to 'sums.parquet'")).output();
    assert_eq!(desk.sql("select sum(s) as s from 'sums.parquet'"), "s\n14\n");
    run("select * from 't.csv'").fails_with(&["t.csv", "Parquet"]);
}
