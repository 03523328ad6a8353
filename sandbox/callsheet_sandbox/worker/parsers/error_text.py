"""Recognises a server's error message, in which brackets are part of a query or a trace and are not data."""

import re

_OPENING = re.compile(
    r"""
    (?: \#+ [ ] result \s+ )?  # Playwright puts this heading over errors too.
    (?: \[ (?:error|fatal) \]
      | [^\w"'{\[]{0,8}  # There may be a bullet, an emoji, a heading's marks or a fence first.
        (?: (?: (?! (?:no|zero|without|last|\d+|\w+ed) [ ] ) [\w-]+ [ ] | (?:unexpected|unhandled) [ ] ){0,2}
            (?: [\w.]* (?:error|exception) | \w+ \.errors?\. \w+ )  # "Database error", "sqlite3.OperationalError"
            (?: [ ]? [(\[]? (?:code:? [ ])? -? [a-z]{0,2} \d\w* [)\]]? ){0,2} (?: [ ] at [ ] line [ ] \d+ )?
            \** (?: [ ]? : | \) | [ ] - [ ] )
          | error \** [ \t]* [\r\n!]
          | (?:error|exception) [ ] (?:\w+ing|occurred|while|during|when|in|on|at|from) \b
          | (?: (?! \d+ [ ] ) \w+ [ ] (?:\w+ing [ ] | \w+ion [ ])? )? (?<!tests[ ]) (?:failed|failure) \** :
          | \w+ [ ] failed [ ] with [ ]
          | (?:fatal|panic|ora-\d+) \** :
          | sqlstate \b
          | (?:failed [ ] to | unable [ ] to | could [ ] not) [ ]
          | (?:permission|access) [ ] denied \b
          | http (?: /[\d.]+ )? [ ] [45]\d\d \b
          | (?: status (?: [ _] code )? | response ) [ :=\[]{1,3} [45]\d\d \b (?! [ ] (?:rows|items|records|results) )
          | [45]\d\d (?: [ ]? [:-] [ ] [{\[] | :? [ ] (?:client|server) [ ] error )
          | (?: [45]\d\d [ :-]{1,3} )?
            (?: bad [ ] (?:request|gateway) | unauthori[sz]ed | forbidden | too [ ] many [ ] requests
              | internal [ ] server [ ] error | service [ ] unavailable | gateway [ ] time-?out
              | rate [ ] limit [ ] (?:exceeded|reached) | unprocessable [ ] (?:entity|content)
            ) [ \t]* (?: [-:.,({\[\r\n] | for [ ] )
          | [45]\d\d [ :-]{1,3}
            (?: not [ ] (?:found|acceptable|implemented) | method [ ] not [ ] allowed | conflict | gone
              | (?:payment|precondition) [ ] \w+ | request [ ] timeout | \w+ [ ] too [ ] large | unsupported [ ] media
            ) \b
          | [\w.]* (?-i: Error | Exception ) (?: \( (?! s\) ) | [ ] [45]\d\d \b )  # as Python prints an exception
          | \d+ [ ] validation [ ] errors? [ ] for [ ]
          | an [ ] (?:\w+ [ ])? (?:error|exception) [ ] (?:has [ ])? occurred
          | traceback [ ] \(most
        )
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def opens_like_an_error(text: str) -> bool:
    return _OPENING.match(text.lstrip()[:300]) is not None
