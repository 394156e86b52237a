//! What the real processor can do, by name.

#[path = "../../guest/features.rs"]
mod features;

/// Those that programs are told of.
pub fn shown_features() -> Vec<String> {
    let all = [features::BASIC, features::STRUCTURED, features::EXTENDED];
    all.iter().flat_map(features::Features::present).map(|(_, name)| name.into()).collect()
}

/// Those that a program uses only if it was compiled for them, or asks before it has been patched.
pub fn hidden_features() -> Vec<String> {
    macro_rules! detected {
        ($($name:tt)*) => { [$(is_x86_feature_detected!($name).then_some($name)),*] };
    }
    let all = detected!("avx512f" "avx512vl" "avx512bw" "avx512dq" "avx512vbmi" "avx512vnni" "gfni" "vaes" "sha" "sse4a");
    all.into_iter().flatten().map(String::from).collect()
}
