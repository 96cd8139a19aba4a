"""Generators of the texts and files in which programs dump a tensor.

`FORMS` maps a name to a function from an array to text, or to a (filename, bytes) pair.
"""

import base64
import io
import json
import pprint
import textwrap
from itertools import batched

import numpy as np
import onnx
import safetensors.numpy

FORMS = {}


def format_values(array):
    return [f"{v:.9g}" if array.dtype.kind == "f" else str(v) for v in array.ravel().tolist()]


def format_rows(array, separator=" ", width=None):
    rows = batched(format_values(array), width or array.shape[-1], strict=False)
    return [separator.join(row) for row in rows]


def format_bit_patterns(array, template):
    return [template % v for v in array.view(f"u{array.itemsize}").ravel().tolist()]


def join_lines(lines):
    return "".join(f"{line}\n" for line in lines)


# Each template gets the line number i, a timestamp t in milliseconds, and the text.
LOG_PREFIXES = {
    "ESP-IDF": "I ({t}) main: {text}",
    "ESP-IDF in colour": "\x1b[0;32mI ({t}) app: {text}\x1b[0m",
    "Arduino": "12:00:{s:02}.{ms:03} -> {text}",
    "logcat": "01-06 05:55:{s:02}.{ms:03}  1234  1240 I tflite  : {text}",
    "logcat brief": "D/NativeLib( 8731): {text}",
    "Android Studio": "2025-03-04 10:11:{s:02}.{ms:03} 4321-4350/com.example.app D/NN: {text}",
    "dmesg": "[{s:5}.{ms:03}417] npu0: {text}",
    "Zephyr": "[00:00:{s:02}.{ms:03},000] <inf> model: {text}",
    "Python logging": "2025-03-04 10:11:{s:02},{ms:03} - runner - INFO - {text}",
    "glog": "I0304 10:11:{s:02}.{ms:03}201 77123 runner.cc:88] {text}",
    "ISO time": "2025-03-04T10:11:{s:02}.{ms:03}Z {text}",
    "syslog": "Mar  4 10:11:{s:02} board app[312]: {text}",
    "RTT": "00> {text}",
    "logging without a space": "INFO:root:{text}",
    "uptime": "{t} ms: {text}",
    "ModelSim": "# {text}",
    "CTest": "12: {text}",
}
ROW_TEMPLATES = {
    "numbered row": "row {i}: {text}",
    "bracketed row number": "[{i}] {text}",
    "row number from 1": "{n}: {text}",
    "row number column": "{i} {text}",
    "epoch seconds": "{epoch} {text}",
    "bracketed row": "[{text}]",
    "heading for each row": "--- row {i} ---\n{text}",
    "row with a suffix": "{text} ok",
}
ELEMENT_TEMPLATES = [
    "{v}", "{i}: {v}", "{i} {v}", "{i},{v}", "{n}\t{v}", "[{i}] {v}", "[{i:3}] = {v}",
    "out[{i}] = {v}", "out[{i}]={v};", "y({n}) = {v}", "output->data.int8[{i}] = {v}",
    "out[{i}] = {v} (expected {other})", "i={i} got={v} expected={other}",
    "index {i}: expected {other}, actual {v}", "Output {i}: {v}", "value: {v}",
    "out{subscripts} = {v}", "({coordinates}): {v}", "{coordinates}, {v}",
    '{{"index": {i}, "value": {v}}}', "| {i} | {v} |",
]  # fmt: skip
LIST_TEMPLATES = [
    "{text}", "{text},", "[{text}]", "output: {text}", "Output tensor ({count} values): {text}",
    "const {c_type} out[{count}] = {{{text}}};", "#define OUT {{{text}}}",
    "#define OUT_LEN {count}\n#define OUT_DATA {text}", "std::vector<{c_type}> out{{{text}}};",
    "$1 = {{{text}}}", "$2 = std::vector of length {count}, capacity {count} = {{{text}}}",
    '{{"shape": {shape}, "data": [{text}]}}',
    '{{"name": "conv_1", "scale": 0.5, "data": [{text}]}}',
    "Int8Array({count}) [ {text} ]", "np.array([{text}], dtype=np.{dtype})",
    "booting v1.2\narena 20480 bytes\noutput = [{text}]\ninference took 12 ms",
    "expected: {others}\nactual: {text}", "input: [{others}]\noutput: [{text}]",
]  # fmt: skip


def format_log(template, lines):
    return join_lines(
        template.format(
            text=text, i=i, n=i + 1, t=(t := 312 + 7 * i + i % 3), s=t // 1000 % 60,
            ms=t % 1000, epoch=1700000000 + i,
        )
        for i, text in enumerate(lines)
    )  # fmt: skip


def format_elements(template, array):
    values = format_values(array)
    return [
        template.format(
            i=i, n=i + 1, v=values[i], other=values[i - 1],
            subscripts="".join(f"[{n}]" for n in index), coordinates=", ".join(map(str, index)),
        )
        for i, index in enumerate(np.ndindex(array.shape))
    ]  # fmt: skip


def format_list(template, array):
    values = format_values(array)
    return template.format(
        text=", ".join(values), others=", ".join(np.roll(values, 1)), count=array.size,
        shape=list(array.shape), dtype=array.dtype, c_type=f"{array.dtype}_t",
    ) + "\n"  # fmt: skip


def format_memory(array, template, word_template, word_size=1, line_size=16, order="little"):
    lines = []
    for i, chunk in enumerate(batched(array.tobytes(), line_size, strict=False)):
        groups = batched(chunk, word_size, strict=False)
        words = " ".join(word_template % int.from_bytes(group, order) for group in groups)
        characters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in chunk)
        offset = i * line_size
        lines.append(
            template.format(
                offset=offset, address=0x20004020 + offset, words=words, text=characters
            )
        )
    return join_lines(lines)


def format_csv(array, separator=",", has_header=False, has_index=False):
    rows = format_rows(array, separator)
    header = [""] * has_index + [f"c{i}" for i in range(array.shape[-1])]
    rows = [f"{i}{separator}{row}" for i, row in enumerate(rows)] if has_index else rows
    return join_lines([separator.join(header)] * has_header + rows)


def save_to_bytes(save, *args, **kwargs):
    save(file := io.BytesIO(), *args, **kwargs)
    return file.getvalue()


for name, template in (LOG_PREFIXES | ROW_TEMPLATES).items():
    FORMS[f"{name}, rows"] = lambda a, t=template: format_log(t, format_rows(a))
    FORMS[f"{name}, 10 a line"] = lambda a, t=template: format_log(t, format_rows(a, ", ", 10))
for name, template in LOG_PREFIXES.items():
    FORMS[f"{name}, elements"] = lambda a, t=template: format_log(
        t, ["Invoke took 15 ms", *format_elements("out[{i}] = {v}", a), "done"]
    )
    FORMS[f"{name}, one value a line"] = lambda a, t=template: format_log(t, format_values(a))
for template in ELEMENT_TEMPLATES:
    FORMS[template] = lambda a, t=template: join_lines(format_elements(t, a))
for template in LIST_TEMPLATES:
    FORMS[template] = lambda a, t=template: format_list(t, a)
for name, separator in {"commas": ",", "semicolons": ";", "tabs": "\t"}.items():
    FORMS[f"CSV, {name}"] = lambda a, s=separator: format_csv(a, s)
    FORMS[f"CSV, {name}, header"] = lambda a, s=separator: format_csv(a, s, True)
    FORMS[f"CSV, {name}, header and index"] = lambda a, s=separator: format_csv(a, s, True, True)
for encoding in ("utf-8-sig", "utf-16", "cp1252"):
    FORMS[f"file in {encoding}"] = lambda a, e=encoding: (
        "out.txt",
        ("took 12 µs\n" + format_csv(a)).replace("\n", "\r\n").encode(e),
    )
for name, arguments in {
    "xxd -g1": ("{offset:08x}: {words:47}  {text}", "%02x"),
    "xxd -g2": ("{offset:08x}: {words:39}  {text}", "%04x", 2, 16, "big"),
    "xxd -e -g2": ("{offset:08x}: {words:39}  {text}", "%04x", 2),
    "hexdump -C": ("{offset:08x}  {words:48}  |{text}|", "%02x"),
    "hexdump": ("{offset:07x} {words}", "%04x", 2),
    "od -tx1": ("{offset:07o} {words}", "%02x"),
    "od -tu1": ("{offset:07o} {words}", "%3d"),
    "od -b": ("{offset:07o} {words}", "%03o"),
    "GDB x/xb": ("{address:#x} <out+{offset}>:\t{words}", "0x%02x", 1, 8),
    "GDB x/xh": ("{address:#x}:\t{words}", "0x%04x", 2),
    "GDB x/ub": ("{address:#x} <out+{offset}>:\t{words}", "%d", 1, 8),
    "LLDB memory read": ("{address:#x}: {words:47}  {text}", "%02x"),
    "TRACE32": ("SD:{address:08X}| {words}", "%02X"),
    "J-Link mem": ("{address:08X} = {words}", "%02X"),
    "ESP_LOG_BUFFER_HEXDUMP": ("I (412) nn: {address:#x}   {words:48}  |{text}|", "%02x"),
    "od -An -tx1": (" {words}", "%02x"),
    "xxd -i": ("  {words}", "0x%02x,", 1, 12),
}.items():
    FORMS[name] = lambda a, arguments=arguments: format_memory(a, *arguments)

FORMS |= {
    "str": str,
    "repr": repr,
    "list of arrays": lambda a: repr([a]),
    "dict of arrays": lambda a: repr({"logits": a}),
    "list of scalars": lambda a: str(list(a.ravel())),
    "tolist": lambda a: str(a.tolist()),
    "pprint": lambda a: pprint.pformat(a.tolist()),
    "IPython": lambda a: f"Out[12]: {a!r}",
    "printed rows": lambda a: join_lines(a.reshape(-1, a.shape[-1])),
    "TensorFlow print": lambda a: f"tf.Tensor(\n{a}, shape={a.shape}, dtype={a.dtype})",
    "TensorFlow repr": lambda a: f"<tf.Tensor: shape={a.shape}, dtype={a.dtype}, numpy=\n{a!r}>",
    "PyTorch": lambda a: repr(a).replace("array", "tensor").replace("dtype=", "dtype=torch."),
    "indented JSON": lambda a: json.dumps({"shape": a.shape, "data": a.tolist()}, indent=2),
    "nested C array": lambda a: str(a.tolist()).replace("[", "{").replace("]", "}"),
    "continued macro": lambda a: "#define OUT { \\\n" + ", \\\n".join(format_rows(a, ", ")) + " }",
    "MATLAB literal": lambda a: f"y = [{'; '.join(format_rows(a))}];",
    "MATLAB display": lambda a: f"y =\n\n  2×3 {a.dtype} matrix\n\n" + format_csv(a, "   "),
    "wrapped list": lambda a: textwrap.fill("output: " + " ".join(format_values(a)), 60) + "\n",
    "shape line": lambda a: join_lines([" ".join(map(str, a.shape)), *format_rows(a)]),
    "index,value": lambda a: join_lines(["index,value", *format_elements("{i},{v}", a)]),
    "index,expected,actual": lambda a: join_lines(
        ["index,expected,actual", *format_elements("{i},{other},{v}", a)]
    ),
    "quoted CSV": lambda a: join_lines(f'"{row}"' for row in format_rows(a, '","')),
    "decimal commas": lambda a: format_csv(a, ";").replace(".", ","),
    "thousands commas": lambda a: join_lines(f"{v:,}" for v in a.ravel().tolist()),
    "quoted thousands": lambda a: ",".join(f'"{v:,}"' for v in a.ravel().tolist()),
    "apostrophes": lambda a: " ".join(f"{v:_}".replace("_", "'") for v in a.ravel().tolist()),
    "%#x": lambda a: " ".join(format_bit_patterns(a, "%#x")) + "\n",
    "hex C array": lambda a: f"{{{', '.join(format_bit_patterns(a, f'0x%0{2 * a.itemsize}X'))}}}",
    "xxd -p": lambda a: a.tobytes().hex("\n", -30) + "\n",
    "Base64": lambda a: base64.encodebytes(a.tobytes()).decode(),
    "bytes literal": lambda a: repr(a.tobytes()),
    ".bin": lambda a: ("out.bin", a.tobytes()),
    ".npy": lambda a: ("out.npy", save_to_bytes(np.save, np.asfortranarray(a))),
    ".npz": lambda a: ("out.npz", save_to_bytes(np.savez, y=a, other=np.zeros(a.size + 1))),
    "savetxt": lambda a: ("out.txt", save_to_bytes(np.savetxt, a.reshape(-1, a.shape[-1]))),
    "safetensors": lambda a: ("out.safetensors", safetensors.numpy.save({"y": a})),
    "TensorProto": lambda a: ("out.pb", onnx.numpy_helper.from_array(a).SerializeToString()),
    "printed TensorProto": lambda a: str(onnx.numpy_helper.from_array(a, "y")),
}  # fmt: skip
