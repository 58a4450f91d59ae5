//! A real torch extension, `myops`, in a folder for `PYTHONPATH`.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{succeed, write};

pub struct Extension(TempDir);

/// What a build takes from the environment that it is made for.
pub struct Recipe {
    nvcc: PathBuf,
    flags: Vec<String>,
}

impl Recipe {
    pub fn new(nvcc: &Path, python: &Path) -> Self {
        let script = "import glob, importlib.util, os, sysconfig\n\
            torch = os.path.dirname(importlib.util.find_spec('torch').origin)\n\
            cudart = glob.glob(torch + '/../nvidia/*/lib/libcudart.so.*')[0]\n\
            print(f'-I{sysconfig.get_path(\"include\")} -I{torch}/include -L{torch}/lib -Xlinker {cudart}')";
        let flags = succeed(Command::new(python).args(["-c", script]));
        Self { nvcc: nvcc.to_owned(), flags: flags.split_whitespace().map(str::to_owned).collect() }
    }

    /// The same headers and libraries of torch, with the CUDA runtime of another recipe.
    pub fn with_runtime_of(mut self, other: &Self) -> Self {
        self.flags.pop();
        self.flags.extend(other.flags.last().cloned());
        self
    }

    pub fn build(&self, flags: &str) -> Extension {
        let extension = Extension(TempDir::new().unwrap());
        write(extension.folder().join("myops/__init__.py"), "import torch\nfrom ._C import launch\n");
        write(extension.folder().join("myops-1.0.dist-info/RECORD"), "myops/_C.so,,\n");
        write(extension.folder().join("source.cu"), include_str!("extension.cu"));
        let mut nvcc = Command::new(&self.nvcc);
        nvcc.current_dir(extension.folder()).args([
            "-std=c++20",
            "-w",
            "-shared",
            "-Xcompiler=-fPIC",
            "-cudart=none",
            "source.cu",
        ]);
        succeed(
            nvcc.args(["-o", "myops/_C.so", "-lc10", "-lc10_cuda"])
                .args(&self.flags)
                .args(flags.split_whitespace()),
        );
        extension
    }
}

impl Extension {
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn binary(&self) -> PathBuf {
        self.folder().join("myops/_C.so")
    }
}

/// The same extension as a project for pip, which torch's own builder compiles.
pub fn project() -> TempDir {
    let folder = TempDir::new().unwrap();
    let setup = "from setuptools import setup\n\
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension\n\
        setup(name='myops', version='1.0', packages=['myops'], cmdclass={'build_ext': BuildExtension},\n\
        ext_modules=[CUDAExtension('myops._C', ['source.cu', 'host.cpp'])])\n";
    write(folder.path().join("setup.py"), setup);
    write(folder.path().join("myops/__init__.py"), "import torch\nfrom ._C import launch\n");
    write(folder.path().join("source.cu"), include_str!("extension.cu"));
    // Most extensions include these, in a file that the C++ compiler gets and not nvcc.
    write(
        folder.path().join("host.cpp"),
        "#include <cuda_runtime.h>\n#include <cublas_v2.h>\n#include <cusparse.h>\n",
    );
    folder
}

/// A virtual environment that sees the packages of another Python, and installs its own.
pub fn environment_over(python: &Path) -> TempDir {
    let folder = TempDir::new().unwrap();
    succeed(Command::new(python).args(["-m", "venv", "--without-pip"]).arg(folder.path()));
    let ask = |python: &Path, script| succeed(Command::new(python).args(["-c", script]));
    let own = ask(&folder.path().join("bin/python"), "import site; print(site.getsitepackages()[0])");
    let theirs =
        ask(python, "import sys; print(*(p for p in sys.path if p.endswith('-packages')), sep='\\n')");
    write(Path::new(own.trim()).join("shared.pth"), theirs);
    folder
}

/// What Python printed on failing, if it did.
pub fn failure(python: &mut Command, script: &str) -> Option<String> {
    let output = python.args(["-c", script]).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}
