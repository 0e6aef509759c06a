units += {'stages_text': files(
  'next_token.cc',
  'next_token_layout.cc',
  'segment.cc',
  'tokenize.cc',
)}
