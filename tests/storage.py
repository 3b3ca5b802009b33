"""The same values in every form in which users hold them."""

import anndata as ad
import dask.array as da
import numpy as np
from scipy import sparse


def with_arrays(matrix, **arrays):
    for name, array in arrays.items():
        setattr(matrix, name, array(getattr(matrix, name)))
    return matrix


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def wide(array):
    return array.astype(np.int64)


def untidy(values, kind, *, duplicates):
    """Reversed indices and some stored zeros; with `duplicates`, each entry as two halves."""
    lines = values if kind is sparse.csr_matrix else values.T
    stored = (lines != 0) | (np.random.default_rng(0).random(lines.shape) < 0.1)
    copies = 2 if duplicates else 1
    indices = [np.tile(np.flatnonzero(line)[::-1], copies) for line in stored]
    data = np.concatenate([line[index] / copies for line, index in zip(lines, indices, strict=True)])
    return kind((data, np.concatenate(indices), np.cumsum([0, *map(len, indices)])), shape=values.shape)


def chunked(values, chunks, kind=np.asarray):
    return da.from_array(values, chunks).map_blocks(kind, meta=kind(values[:0, :0]))


IN_MEMORY = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "dense-read-only": read_only,
    "csr-matrix": sparse.csr_matrix,
    "csc-matrix": sparse.csc_matrix,
    "csr-array": sparse.csr_array,
    "csc-array": sparse.csc_array,
    "csr-64-bit": lambda values: with_arrays(sparse.csr_array(values), indices=wide, indptr=wide),
    "csc-mixed-indices": lambda values: with_arrays(sparse.csc_array(values), indptr=wide),
    "csr-read-only": lambda values: with_arrays(
        sparse.csr_matrix(values), data=read_only, indices=read_only, indptr=read_only
    ),
    "csr-unsorted": lambda values: untidy(values, sparse.csr_matrix, duplicates=False),
    "csc-unsorted": lambda values: untidy(values, sparse.csc_matrix, duplicates=False),
    "csr-duplicates": lambda values: untidy(values, sparse.csr_matrix, duplicates=True),
    "csc-duplicates": lambda values: untidy(values, sparse.csc_matrix, duplicates=True),
}
DASK = {
    "dask-dense": lambda values: chunked(values, (53, 11)),
    "dask-csr": lambda values: chunked(values, (71, -1), sparse.csr_matrix),
    "dask-csc": lambda values: chunked(values, (-1, 13), sparse.csc_matrix),
}
ON_DISK = [f"{store}-{form}" for store in ("backed", "lazy") for form in ("dense", "csr", "csc")]
FORMS = [*IN_MEMORY, *DASK, *ON_DISK]


def stored_as(adata, form, folder):
    """A copy of `adata`, whose X is dense, in one of FORMS."""
    adata = adata.copy()
    if form not in ON_DISK:
        adata.X = (IN_MEMORY | DASK)[form](adata.X)
        return adata
    store, layout = form.split("-")
    adata.X = {"dense": np.array, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}[layout](adata.X)
    if store == "backed":
        adata.write_h5ad(folder / "stored.h5ad")
        return ad.read_h5ad(folder / "stored.h5ad", backed="r")
    adata.write_zarr(folder / "stored.zarr")
    return ad.experimental.read_lazy(folder / "stored.zarr")
