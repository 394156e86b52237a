//! The command line of `ssh` and `rsh`.

/// The letters of OpenSSH's options that take a value.
const WITH_VALUE: &[u8] = b"BbcDEeFIiJLlmOoPpQRSWw";
/// Those that ask for something other than a command: forwarding, control and queries.
const UNSUPPORTED: &[u8] = b"DGLNOQRVWsw";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Login {
    pub host: String,
    /// For the remote shell. If it is empty, that reads its standard input.
    pub command: Vec<u8>,
    pub has_no_input: bool,
    pub is_in_background: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Mistake {
    NoHost,
    Unsupported(char),
}

/// `words` follow the program's name. Options may come before the host and after it.
pub(super) fn parse(words: &[Vec<u8>]) -> Result<Login, Mistake> {
    let (mut login, mut host, mut takes_options) = (Login::default(), None, true);
    let mut words = words.iter().map(Vec::as_slice);
    while let Some(word) = words.next() {
        match word {
            b"--" if takes_options => takes_options = false,
            [b'-', letters @ ..] if takes_options => {
                for (index, letter) in letters.iter().enumerate() {
                    match letter {
                        b'n' => login.has_no_input = true,
                        b'f' => (login.has_no_input, login.is_in_background) = (true, true),
                        _ if UNSUPPORTED.contains(letter) => {
                            return Err(Mistake::Unsupported(char::from(*letter)));
                        }
                        _ if WITH_VALUE.contains(letter) => {
                            if index + 1 == letters.len() {
                                words.next();
                            }
                            break;
                        }
                        _ => {}
                    }
                }
            }
            _ if host.is_none() => host = word.rsplit(|&byte| byte == b'@').next(),
            _ => login.command = Vec::from_iter([word].into_iter().chain(&mut words)).join(&b' '),
        }
    }
    Ok(Login { host: String::from_utf8_lossy(host.ok_or(Mistake::NoHost)?).into(), ..login })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Login, Mistake> {
        parse(&Vec::from_iter(line.split(' ').map(|word| word.as_bytes().to_vec())))
    }

    #[test]
    fn options_and_their_values_are_no_part_of_the_command() {
        for line in
            ["b ls -l", "-x -o A=b -p22 me@b ls -l", "b -l me -- ls -l", "-qi key -- b ls -l"]
        {
            let expected = Login { host: "b".into(), command: b"ls -l".into(), ..Login::default() };
            assert_eq!(parsed(line), Ok(expected), "{line}");
        }
        assert!(parsed("-xn b").is_ok_and(|it| it.has_no_input && it.command.is_empty()));
        assert_eq!(parsed("-p 22"), Err(Mistake::NoHost));
        assert_eq!(parsed("-L 1:b:2 b"), Err(Mistake::Unsupported('L')));
    }
}
