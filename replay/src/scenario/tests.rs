use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use rdmasim_model::Mtu;

use super::*;

const VERSION_1: &str = include_str!("../../fixtures/scenario-v1.ron");

fn parse(text: &str) -> Result<Scenario, FileError> {
    Scenario::parse(&Document::new("cluster.ron", text))
}

#[test]
fn opens_a_version_1_file() {
    let scenario = parse(VERSION_1).unwrap();
    assert_eq!((scenario.profile, scenario.faults), (Some(ProfileName::Mlx5), Some(Faults::Legal)));
    let storage = &scenario.hosts[0];
    assert_eq!(storage.command, ["./server", "--port", "7471"]);
    assert_eq!((storage.daemon, storage.env["LOG_LEVEL"].as_str()), (true, "debug"));

    let topology = scenario.topology();
    let nics = &topology.hosts[0].nics;
    assert_eq!([&nics[0].name, &nics[1].name], ["mlx5_0", "ib0"]);
    assert_eq!((nics[0].ports[0].active_mtu, nics[0].ports[0].lid), (Mtu::Bytes4096, 0));
    assert_eq!(nics[1].ports[1].address, Ipv4Addr::new(198, 18, 64, 1));
    assert_eq!(topology.hosts[1].nics[0].ports[0].active_mtu, Mtu::Bytes1024);
    let far = topology.links[0].link;
    assert_eq!((far.jitter, far.bits_per_second), (Duration::from_nanos(500), 10_000_000_000));
    let loss = topology.losses[0];
    assert_eq!(
        (loss.from, loss.percent, loss.after_packets, loss.at_most),
        (HostId(2), 100, 20, Some(3))
    );

    assert_eq!(scenario.delay(HostId(2), HostId(0)), Duration::from_micros(1_500));
    assert_eq!(scenario.delay(HostId(1), HostId(0)), Duration::from_micros(2));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    assert_eq!(parse(&windows).unwrap(), parse(VERSION_1).unwrap());
}

#[test]
fn the_largest_cluster_has_distinct_addresses_and_lids() {
    let nic = Nic { ports: 2, link_layer: LinkLayer::InfiniBand, ..Nic::default() };
    let host = Host { nics: vec![nic; 8], ..Host::running(vec!["true".into()]) };
    let scenario = Scenario { hosts: vec![host; 2048], ..Scenario::default() }.complete().unwrap();
    let topology = scenario.topology();
    let addresses: Vec<_> = topology.ports().map(|(_, port)| port.address).collect();
    let lids: BTreeSet<_> = topology.ports().map(|(_, port)| port.lid).collect();
    assert_eq!((BTreeSet::from_iter(&addresses).len(), lids.len()), (2048 * 16, 2048 * 16));
    assert!(addresses.iter().all(|it| matches!(it.octets(), [198, 18 | 19, _, 1..=254])));
    assert!(lids.iter().all(|lid| (1..0xc000).contains(lid)));
    assert_eq!(scenario.addresses(HostId(1)), addresses[16..32]);
    assert_eq!(addresses[16], Ipv4Addr::new(198, 18, 0, 2));
}

#[test]
fn quantities_are_read_as_people_write_them() {
    for text in
        ["10us", "10 µs", "10 μs", "0.01ms", "10000 ns", " 10usec ", "10 US", "10 microseconds"]
    {
        assert_eq!(text.parse(), Ok(TimeSpan(Duration::from_micros(10))), "{text}");
    }
    assert_eq!("1M".parse::<TimeSpan>(), "1month".parse());
    for text in [
        "2.5Gbps",
        "2.5 Gbit/s",
        "2500 mbps",
        "2.5Gb/s",
        "312.5MB/s",
        "2500000000bps",
        "2.5G",
        "2.5GbE",
    ] {
        assert_eq!(text.parse(), Ok(Bandwidth { bits_per_second: 2_500_000_000 }), "{text}");
    }
    for text in ["", "10", "-1us", "1,5 ms", "fast", "99999999999999999999999s"] {
        assert!(text.parse::<TimeSpan>().is_err(), "{text}");
    }
    for text in ["", "100", "Gbps", "0Gbps", "2,5Gbps", "1.2.3Gbps", "0.5bps", "99999999999Tbps"] {
        assert!(text.parse::<Bandwidth>().is_err(), "{text}");
    }
}

#[test]
fn a_size_may_have_a_unit() {
    for size in ["Some(4096)", r#""4096""#, r#""4KiB""#, r#""4 KB""#, r#""4k""#] {
        let scenario = parse(&VERSION_1.replace("mtu: 4096", &format!("mtu: {size}")));
        assert_eq!(scenario.unwrap(), parse(VERSION_1).unwrap());
    }
}

#[test]
fn mistakes_in_a_scripted_fault_are_shown_in_place() {
    let faults = [
        "fault: HostCrush, host: \"host1\"",
        "fault: HostCrash, host: \"host3\"",
        "fault: HostCrash, host: \"host1\", lasts: \"1s\"",
        "fault: LinkFlap, host: \"host1\", port: 2",
        "fault: LinkFlap, host: \"host1\", lasts: \"0s\"",
        "fault: Partition, host: \"host1\", peer: \"host1\"",
        "fault: QpError, host: \"host1\", when: Packet(0)",
        "fault: CallFailure, host: \"host1\", when: Call(\"ibv_regmr\", 1)",
        "fault: AckLoss, host: \"host1\", times: 0",
    ];
    let errors = faults.map(|fault| {
        let text = format!("(hosts: [(command: [\"a\"])], script: [\nInject({fault})])");
        parse(&text).unwrap_err().to_string()
    });
    insta::assert_snapshot!(errors.join("\n\n"));
}

#[test]
fn mistakes_are_shown_in_place() {
    let edits = [
        ("daemon:", "deamon:"),
        ("daemon:", "reboots:"),
        ("InfiniBand", "Infiniband"),
        ("faults: legal", "faults: hard"),
        ("version: 1,", "version: 2, racks: 4,"),
        ("mtu: 4096", "mtu: 9000"),
        ("mtu: 4096", "mtu: \"4 pages\""),
        ("mtu: 4096", "mtu: -1"),
        ("mtu: 4096", "mtu: 4KiB"),
        ("profile: mlx5", "profile: \"mlx5\""),
        ("ports: 2", "ports: 0"),
        ("\"1.5 ms\"", "\"1,5 ms\""),
        ("\"2us\"", "2"),
        ("(\"storage\", \"far\")", "(\"storage\", \"fra\")"),
        ("to: \"storage\"", "to: \"host1\""),
        ("name: \"near\"", "name: \"FAR\""),
        ("name: \"near\"", "name: \"näh\u{1b}[0m\""),
        ("[\"./server\", \"--port\", \"7471\"]", "\"./server --port 7471\""),
        ("[\"./server\", \"--port\", \"7471\"]", "[]"),
        ("daemon: true,", "daemon: true"),
    ];
    let mut texts = edits.map(|(old, new)| VERSION_1.replacen(old, new, 1)).to_vec();
    texts.extend(
        ["", "()", "(hosts: [])", "(hosts: [", "(hosts: [(command: [\"a"].map(String::from),
    );
    let errors: Vec<_> = texts.iter().map(|text| parse(text).unwrap_err().to_string()).collect();
    insta::assert_snapshot!(errors.join("\n\n"));
}

#[test]
fn every_truncation_is_refused() {
    let text = VERSION_1.trim_end();
    assert!(text.char_indices().all(|(end, _)| parse(&text[..end]).is_err()));
}

#[test]
fn a_script_past_its_limit_is_refused() {
    let with = |lists: String| parse(&format!(r#"(hosts: [(command: ["a"])], {lists})"#));
    let losses =
        |count| with(format!("script: [{}]", r#"Loss(from:"host1",to:"host1"),"#.repeat(count)));
    assert_eq!(losses(10_000).unwrap().script.len(), 10_000);
    assert!(losses(10_001).unwrap_err().to_string().contains("at most 10000 faults"));
}

#[test]
fn deep_nesting_is_refused() {
    assert!(parse(&format!("(link: {}", "([".repeat(100_000))).is_err());
}
